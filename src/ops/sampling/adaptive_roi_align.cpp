#include "src/ops/sampling/adaptive_roi_align.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/expansion.hpp"

#include <ingot/own_kernel.hpp>

#include <algorithm>

namespace ingot::op {
namespace {

/// Along one side of a bin. It keeps a wild box from running without end.
constexpr int most_samples = 1 << 16;
constexpr const char* too_many_samples = "a bin of a region spans more than 65536 pixels";
constexpr const char* no_such_image = "the number of a region's image is out of range";

/// The two pixels around a sample along one dimension, and their weights, which are 0 outside the image.
template <class Index, class Real>
struct taps {
    std::array<Index, 2> pixels;
    std::array<Real, 2> weights;
};

// A region with a NaN has one sample, whose weights carry the NaN to the result.

template <class Real>
std::vector<taps<std::int64_t, double>> samples_of(Real start, Real size, std::int64_t bin, std::int64_t length) {
    const Real count = std::ceil(size);
    if (count > most_samples)
        fail(too_many_samples);
    std::vector<taps<std::int64_t, double>> samples(
        std::isnan(count) ? 1 : static_cast<std::size_t>(std::max<Real>(count, 0)));
    for (std::size_t i = 0; i < samples.size(); ++i) {
        const Real point =
            start + (static_cast<Real>(bin) * size) + ((static_cast<Real>(i) + Real{0.5}) * size / count);
        const bool is_outside = point < -1 || point > static_cast<Real>(length);
        const Real inside = std::clamp<Real>(point, 0, static_cast<Real>(length - 1));
        const Real low = std::floor(inside);
        const std::int64_t index = std::isnan(low) ? 0 : std::min(static_cast<std::int64_t>(low), length - 1);
        samples[i] = {{index, std::min(index + 1, length - 1)},
                      {is_outside ? 0 : 1 - (inside - low), is_outside ? 0 : inside - low}};
    }
    return samples;
}

/// One dimension of a thread's bin.
class bin_side {
    using value = kernel::value;

public:
    bin_side(kernel_builder& k, const value& region, const value& bin, int d)
        : length_(k.size(k.input_shapes()[0].dims()[1 + d])), size_(k.load(2, (region * 4) + ((2 * d) + 1))),
          start_(k.load(2, (region * 4) + (2 * d)) + (cast(bin, size_.type()) * size_)), count_(ceil(size_)) {
        k.require(!(count_ > most_samples), too_many_samples);
    }

    value samples() const { return cast(select(count_ <= most_samples, max(count_, 0), 1), int32_type); }

    taps<value, value> at(const value& sample) const {
        const element_type type = size_.type();
        const value point = start_ + ((cast(sample, type) + 0.5) * size_ / count_);
        const value is_outside = (point < -1) | (point > cast(length_, type));
        const value inside = min(max(point, 0), cast(length_ - 1, type));
        const value low = floor(inside);
        const value index = min(cast(select(low >= 0, low, 0), int64_type), length_ - 1);
        return {{index, min(index + 1, length_ - 1)},
                {select(is_outside, 0, 1 - (inside - low)), select(is_outside, 0, inside - low)}};
    }

private:
    value length_;
    value size_;
    value start_;
    value count_;
};

const op_registration registered{adaptive_roi_align{}};

} // namespace

shape adaptive_roi_align::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(3);
    expect_positive("output_height and output_width", {bins[0], bins[1]}, 2);
    expect_rank(inputs, 0, 4);
    expect_rank(inputs, 1, 1);
    expect_rank(inputs, 2, 2);
    const std::vector<expr>& dims = inputs[0].dims();
    const auto is_real = [&](std::size_t i) {
        return inputs[i].type() == float_type || inputs[i].type() == double_type;
    };
    if (!is_real(0) || inputs[1].type() != int64_type || !is_real(2) || dims[3] % channel_run != 0)
        fail("it takes float32 or float64 images with a multiple of ", channel_run,
             " channels, int64 numbers, and float32 or float64 regions");
    const expr count = inputs[1].dims()[0];
    inputs.require(both(equal(inputs[2].dims()[0], count), equal(inputs[2].dims()[1], 4)), "the regions ", inputs[2],
                   " must have 4 columns, and a row for each of ", inputs[1]);
    inputs.require(less_equal(min(count, 1), min(dims[0], min(dims[1], dims[2]))), "the images must have pixels");
    return inputs[0].with_dims({count, bins[0], bins[1], dims[3]});
}

argument adaptive_roi_align::evaluate(const shape& output, const input_values& inputs) const {
    const integer_list dims = extents_of(inputs[0].get_shape());
    const elements<double> x{inputs[0]};
    const elements<std::int64_t> images{inputs[1]};
    const elements<double> regions{inputs[2]};
    argument result{output};
    const elements<double> y{result};
    std::int64_t written = 0;
    for_each_index({images.size(), bins[0], bins[1]}, [&](const integer_list& at) {
        const std::int64_t image = images[at[0]];
        if (image < 0 || image >= dims[0])
            fail(no_such_image);
        // Whether a sample is outside must not depend on the target, so positions round as they do in a kernel.
        const auto side = [&](std::int64_t d) {
            const double start = regions[(4 * at[0]) + (2 * d)];
            const double size = regions[(4 * at[0]) + (2 * d) + 1];
            return inputs[2].get_shape().type() == double_type
                       ? samples_of(start, size, at[1 + d], dims[1 + d])
                       : samples_of(static_cast<float>(start), static_cast<float>(size), at[1 + d], dims[1 + d]);
        };
        const auto rows = side(0);
        const auto columns = side(1);
        const std::size_t count = rows.size() * columns.size();
        for (std::int64_t channel = 0; channel < dims[3]; ++channel) {
            double total = averages || count == 0 ? 0 : -HUGE_VAL;
            for (std::size_t i = 0; i < 4 * count; ++i) {
                const auto& row = rows[i / 4 / columns.size()];
                const auto& column = columns[i / 4 % columns.size()];
                const std::int64_t pixel =
                    (((image * dims[1]) + row.pixels.at(i / 2 % 2)) * dims[2]) + column.pixels.at(i % 2);
                const double part =
                    x[(pixel * dims[3]) + channel] * row.weights.at(i / 2 % 2) * column.weights.at(i % 2);
                total = averages || std::isnan(part) ? total + part : std::max(total, part);
            }
            y.set(written++, averages && count != 0 ? total / static_cast<double>(count) : total);
        }
    });
    return result;
}

void adaptive_roi_align::generate(kernel_builder& k) const {
    using kernel::value;
    using kernel::values;
    const std::vector<expr>& dims = k.input_shapes()[0].dims();
    const element_type type = k.input_shapes()[0].type();
    // On a GPU, neighbouring threads read neighbouring runs.
    int lanes = channel_run;
    while (k.threads() == 1 && lanes < 32 && dims[3] % (2 * lanes) == 0)
        lanes *= 2;
    const kernel::access aligned{.alignment = 16};
    k.for_each(k.output_shapes()[0].element_count() / lanes, [&](const value& run) {
        kernel::function& f = k.code();
        const value runs = k.size(max(dims[3] / lanes, 1));
        const value bin = run / runs;
        const value region = bin / (bins[0] * bins[1]);
        const value given = k.load(1, region);
        const value image = min(max(given, 0), k.size(dims[0] - 1));
        k.require(image == given, no_such_image);
        const kernel::buffer pixels =
            k.input(0).at((image * k.size(dims[1] * dims[2] * dims[3])) + ((run - (bin * runs)) * lanes));
        const bin_side rows{k, region, bin / bins[1] % bins[0], 0};
        const bin_side columns{k, region, bin % bins[1], 1};

        const auto combine = [&](const value& a, const value& b) { return averages ? a + b : max(a, b); };
        const value identity = splat(f.real(type, averages ? 0 : -HUGE_VAL), lanes);
        const auto over = [&](const bin_side& side, const auto& part) {
            return f.loop(0, side.samples(), 1, {identity}, [&](const value& sample, const values& so_far) {
                return values{combine(so_far[0], part(side.at(sample)))};
            })[0];
        };
        const value total = over(rows, [&](const taps<value, value>& y) {
            return over(columns, [&](const taps<value, value>& x) {
                const auto corner = [&](std::size_t i, std::size_t j) {
                    const value offset =
                        (y.pixels.at(i) * k.size(dims[2] * dims[3])) + (x.pixels.at(j) * k.size(dims[3]));
                    return pixels.load(offset, lanes, aligned) * cast(y.weights.at(i) * x.weights.at(j), type);
                };
                return combine(combine(corner(0, 0), corner(0, 1)), combine(corner(1, 0), corner(1, 1)));
            });
        });
        const value count = cast(rows.samples(), type) * cast(columns.samples(), type);
        k.store(0, run * lanes, averages ? divide(total, max(count, 1)) : select(count < 1, 0, total), aligned);
    });
}

} // namespace ingot::op
