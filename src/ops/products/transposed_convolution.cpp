#include "src/ir/op_registry.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/term.hpp"

namespace ingot::op {
namespace {

/// Adds `amounts` zeros at the end of the last dimensions.
term extended(const term& x, const std::vector<expr>& amounts) {
    return x.then(pad{join(std::vector<expr>(2 * x.dims().size() - amounts.size(), 0), amounts)});
}

/// The attributes along one spatial dimension.
struct window_axis {
    expr length;
    std::int64_t stride;
    std::int64_t dilation;
    expr before;
    expr after;

    expr span() const { return (length - 1) * dilation + 1; }
    /// How many elements of the input reach one of the result, at most.
    expr taps() const { return ceil_div(span(), stride); }
    expr results(const expr& extent) const { return (extent - 1) * stride + span() - before - after; }
};

/// [batch, channels, spatial...] with weights [channels, filters / group, window...]. Each element of the input adds
/// its multiple of the window to the result, `stride` from its neighbour's. `padding` crops that, or adds zeros to it
/// where it is negative.
struct transposed_convolution {
    static constexpr std::string_view name = "transposed_convolution";
    std::vector<expr> padding;
    integer_list stride;
    integer_list dilation;
    std::int64_t group = 1;

    static auto reflect(auto& self) {
        return fields(field("padding", self.padding), field("stride", self.stride), field("dilation", self.dilation),
                      field("group", self.group));
    }

    std::vector<window_axis> axes_of(const shape& weights) const {
        if (weights.ndim() < 3)
            fail("the weights are ", weights, " but must have at least 3 dimensions");
        const std::size_t rank = weights.ndim() - 2;
        const integer_list strides = stride.empty() ? integer_list(rank, 1) : stride;
        const integer_list dilations = dilation.empty() ? integer_list(rank, 1) : dilation;
        const std::vector<expr> amounts = padding.empty() ? std::vector<expr>(rank, 0) : padding;
        expect_positive("stride", strides, rank);
        expect_positive("dilation", dilations, rank);
        if (amounts.size() != rank && amounts.size() != 2 * rank)
            fail("'padding' is ", padding, " but must have ", rank, " or ", 2 * rank, " values");
        std::vector<window_axis> axes;
        for (std::size_t k = 0; k < rank; ++k)
            axes.push_back(
                {weights.dims()[k + 2], strides[k], dilations[k], amounts[k], amounts[amounts.size() - rank + k]});
        return axes;
    }

    shape compute_shape(const input_shapes& inputs) const {
        inputs.expect_count(2);
        const shape& input = input_of(inputs, 0, type_class::floats);
        const shape& weights = inputs[1];
        expect_same_type(inputs, 0, 1);
        const std::vector<window_axis> axes = axes_of(weights);
        expect_rank(inputs, 0, weights.ndim());
        const expr& channels = weights.dims()[0];
        inputs.require(group < 1 ? 0 : equal(channels % group, 0), "'group' is ", group,
                       " but must be positive and divide the ", channels, " channels");
        inputs.require(equal(input.dims()[1], channels), "the weights ", weights, " take ", channels,
                       " channels, but the input is ", input);
        std::vector<expr> dims{input.dims()[0], weights.dims()[1] * group};
        for (const window_axis& axis : axes) {
            const expr& extent = input.dims()[dims.size()];
            inputs.require(less(0, axis.length), "the window of ", weights, " must not be empty");
            inputs.require(less(1, extent + axis.taps()), "the input ", input, " is too small for ", weights);
            dims.push_back(axis.results(extent));
            inputs.require(less_equal(0, dims.back()), "the padding ", padding, " crops more than ", input, " gives");
        }
        return input.with_dims(dims);
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        const std::vector<window_axis> axes = axes_of(inputs[1].get_shape());
        const integer_list extents = extents_of(output);
        const integer_list strides = row_major_strides(extents);
        const integer_list of_channel = sublist(extents_of(inputs[1].get_shape()), 1);
        const std::int64_t channels = inputs[1].get_shape().dims()[0].constant() / group;
        const elements<double> x{inputs[0]};
        const elements<double> weights{inputs[1]};
        std::vector<double> sums(output.elements());
        std::int64_t element = 0;
        for_each_index(extents_of(inputs[0].get_shape()), [&](const integer_list& from) {
            std::int64_t weight = from[1] * count_of(of_channel);
            for_each_index(of_channel, [&](const integer_list& place) {
                integer_list to{from[0], from[1] / channels * of_channel[0] + place[0]};
                bool is_inside = true;
                for (const window_axis& axis : axes) {
                    const std::size_t d = to.size();
                    to.push_back(from[d] * axis.stride + place[d - 1] * axis.dilation - axis.before.constant());
                    is_inside = is_inside && to[d] >= 0 && to[d] < extents[d];
                }
                if (is_inside)
                    sums[static_cast<std::size_t>(offset_of(to, strides))] += x[element] * weights[weight];
                ++weight;
            });
            ++element;
        });
        return argument::from_reals(output, sums);
    }

    /// (x, filters [group, phases..., filters / group, channels / group, taps...]) gives [batch, group, phases...,
    /// filters / group, places...]. Where a window is no multiple of its stride, the later phases lack their first tap.
    /// From the dimension `k` on, those get a convolution of their own.
    term convolve_phases(builder& b, instruction_ref x, const term& filters, const std::vector<window_axis>& axes,
                         std::size_t k) const {
        constexpr std::int64_t large_enough = 32;
        const std::size_t rank = axes.size();
        const std::vector<expr> taps = sublist(filters.dims(), rank + 3);
        for (; k < rank; ++k) {
            const window_axis& axis = axes[k];
            const expr whole = axis.span() % axis.stride;
            // A shallow or narrow product is bound by memory, and would lose more to the copy that joins the parts.
            if (!whole.is_constant() || whole == 0 || !proved(less(1, taps[k])) ||
                !proved(less_equal(large_enough, min(filters.dims()[rank + 1], filters.dims()[rank + 2]))))
                continue;
            const auto phase = static_cast<std::int64_t>(1 + k);
            const term shorter =
                filters.slice(phase, whole, axis.stride).slice(phase + std::ssize(axes) + 2, 1, taps[k]);
            const term early = convolve_phases(b, x, filters.slice(phase, 0, whole), axes, k + 1);
            return {b, b.add(concat{phase + 1}, early.get(), convolve_phases(b, x, shorter, axes, k + 1).get())};
        }
        std::vector<expr> margins(2 * rank);
        for (std::size_t d = 0; d < rank; ++d) {
            margins[d] = taps[d] - 1;
            margins[rank + d] = axes[d].taps() - 1;
        }
        const std::vector<expr> channels = sublist(filters.dims(), 0, rank + 2);
        const term flat = filters.reshaped(join(std::vector{product(channels)}, sublist(filters.dims(), rank + 2)));
        const term y{b, b.add(make_op("convolution", {{"padding", margins}, {"group", group}}), x, flat.get())};
        return y.reshaped(join(sublist(y.dims(), 0, 1), channels, sublist(y.dims(), 2)));
    }

    /// Plain convolutions with a filter for each phase of the stride, whose results are interleaved. That does none of
    /// the products with zeros that spreading the input out would.
    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        instruction_ref x = inputs[0];
        const std::vector<window_axis> axes = axes_of(inputs[1]->get_shape());
        const std::size_t rank = axes.size();
        const term y = convolve_phases(b, x, filters_by_phase({b, inputs[1]}, axes), axes, 0);

        const std::vector<expr> lead{x->dims()[0], inputs[1]->dims()[1] * group};
        const std::vector<expr> places = sublist(y.dims(), rank + 3);
        const auto of_filters = static_cast<std::int64_t>(2 + rank);
        integer_list order{0, 1, of_filters};
        std::vector<expr> merged = lead;
        pad cropping{std::vector<expr>(2 * (rank + 2), 0)};
        for (std::size_t k = 0; k < rank; ++k) {
            order.insert(order.end(), {static_cast<std::int64_t>(3 + rank + k), static_cast<std::int64_t>(2 + k)});
            merged.push_back(places[k] * axes[k].stride);
            cropping.pads[k + 2] = -axes[k].before;
            cropping.pads[rank + k + 4] = axes[k].before + axes[k].results(x->dims()[k + 2]) - merged.back();
        }
        const term whole = y.then(transpose{order}).reshaped(merged);
        const term cropped = whole.then(cropping);
        if (!std::ranges::all_of(cropping.pads, [](const expr& amount) { return proved(less_equal(amount, 0)); }))
            return cropped.get();
        // Unlike a pad that crops, a slice can follow the product in its kernel. Its sizes may be beyond proof.
        term sliced = whole;
        for (std::size_t d = 2; d < merged.size(); ++d)
            sliced =
                sliced.slice(static_cast<std::int64_t>(d), -cropping.pads[d], merged[d] + cropping.pads[rank + 2 + d]);
        return (sliced.dims() == cropped.dims() ? sliced : cropped).get();
    }

    /// [channels, filters / group, lengths...] becomes [group, phases..., filters / group, channels / group, taps...],
    /// back to front. With the filters innermost, the interleaved result keeps its channels last.
    term filters_by_phase(const term& weights, const std::vector<window_axis>& axes) const {
        const std::vector<expr> lead = sublist(weights.dims(), 0, 2);
        std::vector<expr> spaced = lead;
        std::vector<expr> gaps;
        std::vector<expr> dilated = lead;
        std::vector<expr> rest;
        std::vector<expr> split{group, lead[0] / group, lead[1]};
        integer_list tap_axes;
        integer_list phase_axes;
        for (const window_axis& axis : axes) {
            spaced.insert(spaced.end(), {axis.length, 1});
            gaps.insert(gaps.end(), {0, axis.dilation - 1});
            dilated.push_back(axis.length * axis.dilation);
            rest.push_back(axis.taps() * axis.stride - dilated.back());
            tap_axes.push_back(std::ssize(split));
            phase_axes.push_back(std::ssize(split) + 1);
            split.insert(split.end(), {axis.taps(), axis.stride});
        }
        const slice backwards{tap_axes, std::vector<expr>(axes.size(), -1),
                              std::vector<expr>(axes.size(), -expr::largest_size - 1), integer_list(axes.size(), -1)};
        return extended(extended(weights.reshaped(spaced), gaps).reshaped(dilated), rest)
            .reshaped(split)
            .then(backwards)
            .then(transpose{join(integer_list{0}, phase_axes, integer_list{2, 1}, tap_axes)});
    }
};

const op_registration registered{transposed_convolution{}};

} // namespace
} // namespace ingot::op
