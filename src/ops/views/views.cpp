// The views that take every element from one input, at a position that is linear in their own.

#include "src/base/expr_node.hpp"
#include "src/ir/op_registry.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>

namespace ingot::op {
namespace {

const op_registration registered{reshape{}, transpose{}, slice{}, multibroadcast{}, unfold{}};

index_map taken_from(tensor_index index) { return {{{0, std::move(index)}}}; }

/// What a slice takes of one dimension.
struct slice_range {
    expr start;
    std::int64_t step = 1;
    expr count;
};

/// No dimension is this long, so a bound or a step beyond it acts as this one does, and arithmetic cannot overflow.
constexpr std::int64_t beyond_any_size = std::int64_t{1} << 60;

/// Counts a negative bound from the end, and clamps it to between `low` and `high`.
expr resolve_bound(const expr& bound, const expr& dim, const expr& low, const expr& high) {
    const std::int64_t longest = std::min(dim.range().high, beyond_any_size);
    const interval range = bound.range();
    if (range.low >= longest)
        return high;
    if (range.high < -longest)
        return low;
    if (range.low >= 0)
        return min(bound, high);
    return select(less(bound, 0), max(bound + dim, low), min(bound, high));
}

/// True if a size has been clamped, as by an earlier slice.
bool is_clamped(const expr& dim) {
    return std::ranges::any_of(dim.terms(), [](const expr_term& term) {
        return std::ranges::any_of(term.factors, [](const atom_ref& atom) {
            return atom->kind == atom_kind::minimum || atom->kind == atom_kind::maximum ||
                   std::ranges::any_of(atom->operands, is_clamped);
        });
    });
}

/// The distance from `start` up to `end`, with each clamp taken apart so that the dimension cancels where it can. The
/// difference of the clamped bounds would have the dimension twice, and so double in size with each slice in a row.
expr distance_between(std::int64_t start, std::int64_t end, const expr& dim) {
    const std::int64_t longest = std::min(dim.range().high, beyond_any_size);
    if (start >= longest || end < -longest)
        return 0;
    const bool is_to_end = end >= longest;
    const expr up_to = is_to_end ? dim : end < 0 ? dim + end : min(dim, end);
    if (start >= 0 || start < -longest)
        return max(up_to - std::max<std::int64_t>(start, 0), 0);
    return max(min(up_to, (is_to_end ? 0 : end < 0 ? expr{end} : min(end - dim, 0)) - start), 0);
}

/// Exporters spell the bounds near the end as `n`, `n - 1` and `n - 2`. Those equal their constant forms at every
/// size, while `n - 3` does not: at 2 it is -1, which counts from the end again.
expr as_constant_bound(const expr& bound, const expr& dim) {
    if (bound.is_constant() || bound - bound.offset() != dim - dim.offset() || bound.offset() < dim.offset() - 2)
        return bound;
    return bound.offset() < dim.offset() ? bound.offset() - dim.offset() : beyond_any_size;
}

slice_range resolve_range(const expr& dim, expr start, expr end, std::int64_t step) {
    if (step == 0)
        fail("a step must not be 0");
    step = std::clamp(step, -beyond_any_size, beyond_any_size);
    if (step > 0) {
        start = as_constant_bound(start, dim);
        end = as_constant_bound(end, dim);
        const expr first = resolve_bound(start, dim, 0, dim);
        const expr last = resolve_bound(end, dim, 0, dim);
        // A middle piece of a plain size stays a difference, so that the pieces of that size add up to it again.
        const bool is_middle = first != 0 && last != dim && (start.offset() < 0) == (end.offset() < 0);
        if (!start.is_constant() || !end.is_constant() || (is_middle && !is_clamped(dim)))
            return {first, step, ceil_div(max(last - first, 0), step)};
        // A start beyond the end needs no clamp, as nothing is then taken.
        const bool is_plain = start.offset() >= 0 && start.offset() < dim.range().high;
        return {is_plain ? start : first, step, ceil_div(distance_between(start.offset(), end.offset(), dim), step)};
    }
    // A start before the beginning is the first element, unless there is none.
    const expr first = resolve_bound(start, dim, min(dim - 1, 0), dim - 1);
    return {first, step, ceil_div(max(first - resolve_bound(end, dim, -1, dim - 1), 0), -step)};
}

std::vector<slice_range> ranges_of(const slice& op, const std::vector<expr>& dims) {
    std::vector<slice_range> ranges;
    ranges.reserve(dims.size());
    for (const expr& dim : dims)
        ranges.push_back({0, 1, dim});
    for (std::size_t i = 0; i < op.axes.size(); ++i) {
        const std::size_t d = normalize_axis(op.axes[i], dims.size());
        ranges[d] = resolve_range(dims[d], op.starts[i], op.ends[i], op.steps.empty() ? 1 : op.steps[i]);
    }
    return ranges;
}

} // namespace

shape reshape::compute_shape(const input_shapes& inputs) const {
    const shape& input = only_input(inputs);
    std::vector<expr> result = dims;
    for (std::size_t d = 0; d < result.size(); ++d) {
        if (allowzero || result[d] != 0)
            continue;
        if (d >= input.ndim())
            fail("the 0 in ", dims, " keeps dimension ", d, ", which ", input, " does not have");
        result[d] = input.dims()[d];
    }
    if (const auto left = std::ranges::find(result, expr{-1}); left != result.end()) {
        *left = 1;
        require_not_negative(inputs, result);
        const expr others = product(result);
        if (others == 0)
            fail("the -1 in ", dims, " could be any size, as another size is 0");
        *left = input.element_count() / others;
    }
    require_not_negative(inputs, result);
    inputs.require(equal(product(result), input.element_count()), "cannot reshape ", input, " to ", dims);
    return input.with_dims(result);
}

argument reshape::evaluate(const shape& output, const input_values& inputs) const { return inputs[0].reshape(output); }

index_map reshape::source_of(const index_query& query) const {
    return taken_from(reshape_index(query.index, query.output.dims(), query.inputs[0].dims()));
}

shape transpose::compute_shape(const input_shapes& inputs) const {
    const shape& input = only_input(inputs);
    if (!std::ranges::is_permutation(permutation, identity_permutation(input.ndim())))
        fail(permutation, " is not a permutation of the ", input.ndim(), " dimensions of ", input);
    return input.with_dims(permute(input.dims(), permutation));
}

argument transpose::evaluate(const shape& output, const input_values& inputs) const {
    region from{inputs[0]};
    from.strides = permute(from.strides, permutation);
    return copy_of(from, output);
}

index_map transpose::source_of(const index_query& query) const {
    return taken_from(permute(query.index, inverse_permutation(permutation)));
}

shape slice::compute_shape(const input_shapes& inputs) const {
    const shape& input = only_input(inputs);
    if (starts.size() != axes.size() || ends.size() != axes.size() || (!steps.empty() && steps.size() != axes.size()))
        fail("'starts', 'ends' and 'steps' must have one value for each of the axes ", axes);
    axis_mask(axes, input.ndim());
    std::vector<expr> dims;
    for (const slice_range& range : ranges_of(*this, input.dims()))
        dims.push_back(range.count);
    return input.with_dims(dims);
}

argument slice::evaluate(const shape& output, const input_values& inputs) const {
    const std::vector<slice_range> ranges = ranges_of(*this, inputs[0].get_shape().dims());
    region from{inputs[0]};
    for (std::size_t d = 0; d < ranges.size(); ++d) {
        from.start += ranges[d].start.constant() * from.strides[d];
        from.strides[d] = wrapping_mul(from.strides[d], ranges[d].step);
    }
    return copy_of(from, output);
}

index_map slice::source_of(const index_query& query) const {
    const std::vector<slice_range> ranges = ranges_of(*this, query.inputs[0].dims());
    tensor_index index;
    for (std::size_t d = 0; d < ranges.size(); ++d)
        index.push_back(ranges[d].count.range().high <= 1 ? ranges[d].start
                                                          : ranges[d].start + query.index[d] * ranges[d].step);
    return taken_from(index);
}

shape multibroadcast::compute_shape(const input_shapes& inputs) const {
    const shape& input = only_input(inputs);
    require_not_negative(inputs, out_lens);
    require_broadcast(inputs, input.dims(), out_lens);
    return input.with_dims(out_lens);
}

argument multibroadcast::evaluate(const shape& output, const input_values& inputs) const {
    const shape& input = inputs[0].get_shape();
    region from{inputs[0]};
    for (std::size_t d = 0; d < input.ndim(); ++d)
        if (input.lens()[d] == 1)
            from.strides[d] = 0;
    from.strides = join(integer_list(output.ndim() - input.ndim(), 0), from.strides);
    return copy_of(from, output);
}

index_map multibroadcast::source_of(const index_query& query) const {
    const std::vector<expr>& dims = query.inputs[0].dims();
    const std::size_t added = query.index.size() - dims.size();
    tensor_index index = sublist(query.index, added);
    for (std::size_t d = 0; d < dims.size(); ++d)
        if (dims[d] != query.output.dims()[added + d])
            index[d] = index[d] * negate(equal(dims[d], 1));
    return taken_from(index);
}

shape unfold::compute_shape(const input_shapes& inputs) const {
    const shape& input = only_input(inputs);
    if (lengths.size() > input.ndim())
        fail("the window ", lengths, " has more dimensions than ", input);
    expect_positive("lengths", lengths, lengths.size());
    expect_positive("stride", stride, lengths.size());
    expect_positive("dilation", dilation, lengths.size());

    std::vector<expr> dims = input.dims();
    const std::size_t first = input.ndim() - lengths.size();
    for (std::size_t k = 0; k < lengths.size(); ++k) {
        const expr span = expr{lengths[k] - 1} * dilation[k] + 1;
        const expr dim = dims[first + k];
        inputs.require(less_equal(span, dim), "a window that spans ", span, " does not fit in a dimension of ", dim);
        dims[first + k] = (dim - span) / stride[k] + 1;
    }
    return input.with_dims(join(dims, lengths));
}

argument unfold::evaluate(const shape& output, const input_values& inputs) const {
    region from{inputs[0]};
    const std::size_t first = from.strides.size() - lengths.size();
    for (std::size_t k = 0; k < lengths.size(); ++k) {
        const std::int64_t step = from.strides[first + k];
        from.strides[first + k] = wrapping_mul(step, stride[k]);
        from.strides.push_back(wrapping_mul(step, dilation[k]));
    }
    return copy_of(from, output);
}

index_map unfold::source_of(const index_query& query) const {
    const std::size_t rank = query.inputs[0].ndim();
    const std::size_t first = rank - lengths.size();
    tensor_index index = sublist(query.index, 0, rank);
    for (std::size_t k = 0; k < lengths.size(); ++k)
        index[first + k] = index[first + k] * stride[k] + query.index[rank + k] * dilation[k];
    return taken_from(index);
}

} // namespace ingot::op
