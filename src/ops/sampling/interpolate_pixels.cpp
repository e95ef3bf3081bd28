#include "src/ops/sampling/interpolate_pixels.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/expansion.hpp"

#include <ingot/own_kernel.hpp>

namespace ingot::op {
namespace {

constexpr std::int64_t most_taps = 4;

std::size_t indices_of(std::size_t d) { return 1 + (2 * d); }
std::size_t weights_of(std::size_t d) { return 2 + (2 * d); }

/// Over the dimensions from `d` on. `pixel` is the row-major index within those before it, or -1 outside.
double interpolated(const input_values& inputs, const integer_list& dims, std::int64_t point, std::int64_t channel,
                    std::size_t d, std::int64_t pixel) {
    if (d + 2 == dims.size())
        return pixel < 0 ? 0 : elements<double>{inputs[0]}[(pixel * dims.back()) + channel];
    const elements<std::int64_t> indices{inputs[indices_of(d)]};
    const elements<double> weights{inputs[weights_of(d)]};
    const std::int64_t points = indices.size() / inputs[indices_of(d)].get_shape().dims()[0].constant();
    double total = 0;
    for (std::int64_t tap = point; tap < indices.size(); tap += points) {
        const bool is_inside = pixel >= 0 && indices[tap] >= 0 && indices[tap] < dims[1 + d];
        total += weights[tap] * interpolated(inputs, dims, point, channel, d + 1,
                                             is_inside ? (pixel * dims[1 + d]) + indices[tap] : -1);
    }
    return total;
}

/// A run of channels at one point.
class point_sampler {
    using value = kernel::value;

public:
    point_sampler(kernel_builder& k, const value& point, int lanes) : k_(&k), lanes_(lanes) {
        const std::vector<expr>& dims = k.input_shapes()[0].dims();
        for (std::size_t d = 0; d + 2 < dims.size(); ++d) {
            const std::vector<expr>& list = k.input_shapes()[indices_of(d)].dims();
            std::vector<tap>& taps = taps_.emplace_back();
            for (std::int64_t i = 0; i < list[0].constant(); ++i) {
                const value at = point + k.size(i * list[1] * list[2]);
                const value index = cast(k.load(indices_of(d), at), int64_type);
                const value is_inside = (index >= 0) & (index < k.size(dims[1 + d]));
                taps.push_back({select(is_inside, index, 0) * k.size(product(sublist(dims, 2 + d))), is_inside,
                                k.load(weights_of(d), at)});
            }
        }
    }

    /// Over the dimensions from `d` on. A tap outside loads a pixel too, so that no load waits behind a branch.
    value sample(const value& offset, const value& is_inside, std::size_t d = 0) const {
        if (d == taps_.size()) {
            const int bytes = lanes_ * static_cast<int>(size_of(k_->input_shapes()[0].type()));
            return select(is_inside, k_->load(0, offset, lanes_, {.alignment = std::min(bytes, 16)}), 0);
        }
        value total;
        for (const tap& each : taps_[d]) {
            const value part = sample(offset + each.offset, is_inside & each.is_inside, d + 1);
            total = total.defined() ? fma(part, each.weight, total) : part * each.weight;
        }
        return total;
    }

private:
    struct tap {
        value offset;
        value is_inside;
        value weight;
    };

    kernel_builder* k_;
    int lanes_;
    std::vector<std::vector<tap>> taps_;
};

const op_registration registered{interpolate_pixels{}};

} // namespace

shape interpolate_pixels::compute_shape(const input_shapes& inputs) const {
    const std::vector<expr>& dims = input_of(inputs, 0, type_class::floats).dims();
    if (dims.size() < 3 || dims.back() != padded_channels())
        fail("the images ", inputs[0], " must have a spatial dimension, and last ", padded_channels(), " channels");
    inputs.expect_count(indices_of(dims.size() - 2));
    expect_rank(inputs, 1, 3);
    const expr taps = inputs[1].dims()[0];
    const expr points = product(places);
    if (!taps.is_constant() || taps.constant() < 1 || taps.constant() > most_taps)
        fail("a dimension has 1 to ", most_taps, " taps, not ", taps);
    const shape indices{int32_type, {taps, dims[0], points}};
    const shape weights = indices.with_type(compute_type(inputs[0].type()));
    for (std::size_t d = 0; d + 2 < dims.size(); ++d) {
        if (inputs[indices_of(d)] != indices || inputs[weights_of(d)] != weights)
            fail("each dimension needs indices of ", indices, " and weights of ", weights);
        inputs.require(both(less_equal(min(dims[0] * channels * points, 1), dims[1 + d]),
                            less(dims[1 + d], std::int64_t{1} << 31)),
                       "a side of the images must have 1 to 2^31 - 1 pixels");
    }
    return inputs[0].with_dims(join(std::vector{dims[0], channels}, places));
}

argument interpolate_pixels::evaluate(const shape& output, const input_values& inputs) const {
    const integer_list dims = extents_of(inputs[0].get_shape());
    const integer_list extents{dims[0], channels.constant(), product(places).constant()};
    argument result{output};
    const elements<double> y{result};
    std::int64_t written = 0;
    for_each_index(extents, [&](const integer_list& at) {
        y.set(written++, interpolated(inputs, dims, (at[0] * extents[2]) + at[2], at[1], 0, at[0]));
    });
    return result;
}

void interpolate_pixels::generate(kernel_builder& k) const {
    using kernel::value;
    const std::vector<expr>& dims = k.input_shapes()[0].dims();
    const expr points = product(places);
    // A run is one of a GPU's sectors of 32 bytes. More would store to more planes than a CPU's cache has ways.
    const int most_lanes = 32 / static_cast<int>(size_of(k.input_shapes()[0].type()));
    int lanes = channel_run;
    while (lanes < most_lanes && dims.back() % (2 * lanes) == 0)
        lanes *= 2;
    const expr runs = dims.back() / lanes;
    // Neighbouring threads take neighbouring points, so their stores are contiguous.
    k.for_each(dims[0] * runs * points, [&](const value& number) {
        const value plane = number / k.size(max(points, 1));
        const value point = number - (plane * k.size(points));
        const value image = plane / k.size(max(runs, 1));
        const value first = (plane - (image * k.size(runs))) * lanes;
        const value y = point_sampler{k, (image * k.size(points)) + point, lanes}.sample(
            (image * k.size(product(sublist(dims, 1)))) + first, k.code().integer(bool_type, 1));
        const value offset = (((image * k.size(channels)) + first) * k.size(points)) + point;
        for (int lane = 0; lane < lanes; ++lane)
            k.store(0, offset + k.size(lane * points), extract(y, lane),
                    {.mask = channels == dims.back() ? value{} : first + lane < k.size(channels)});
    });
}

} // namespace ingot::op
