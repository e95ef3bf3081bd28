// The ops that rearrange or select elements.

#include "src/onnx/node.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>
#include <numeric>

namespace ingot::onnx {
namespace {

using op::apply;
using op::pointwise_kind;

instruction_ref import_reshape(node& n) { return n.add(op::reshape{n.sizes(1), n.flag("allowzero")}, n.input(0)); }

instruction_ref import_flatten(node& n) {
    return n.add(make_op("flatten", {{"axis", n.integer_or("axis", 1)}}), n.input(0));
}

/// Squeeze and Unsqueeze.
importer with_axes(std::string_view name) {
    return [name](node& n) { return n.add(make_op(name, {{"axes", n.moved_list("axes", 1, 13)}}), n.input(0)); };
}

instruction_ref import_transpose(node& n) {
    instruction_ref x = n.input(0);
    integer_list reversed = identity_permutation(x->dims().size());
    std::ranges::reverse(reversed);
    return n.add(op::transpose{n.find<integer_list>("perm").value_or(reversed)}, x);
}

instruction_ref import_concat(node& n) { return n.add(op::concat{n.required<std::int64_t>("axis")}, n.inputs()); }

instruction_ref import_slice(node& n) {
    op::slice part{.starts = n.sizes(1), .ends = n.sizes(2)};
    part.axes = n.has_input(3) ? n.integers(3) : identity_permutation(part.starts.size());
    if (n.has_input(4))
        part.steps = n.integers(4);
    return n.add(part, n.input(0));
}

std::vector<expr> split_lengths(node& n, const expr& total) {
    if (n.opset() >= 13 && n.has_input(1))
        return n.sizes(1);
    if (const auto listed = n.find<integer_list>("split"))
        return {listed->begin(), listed->end()};
    const auto count = static_cast<std::int64_t>(n.output_count());
    if (n.integer_or("num_outputs", count) != count)
        fail("'num_outputs' must be the number of outputs, ", count);
    if (n.opset() < 18)
        return std::vector<expr>(n.output_count(), total / count);
    std::vector<expr> lengths(n.output_count(), ceil_div(total, count));
    lengths.back() = total - lengths.front() * (count - 1);
    return lengths;
}

outputs import_split(node& n) {
    instruction_ref x = n.input(0);
    const std::int64_t axis = n.integer_or("axis", 0);
    std::vector<expr> dims = x->dims();
    expr& length = dims[normalize_axis(axis, dims.size())];
    const std::vector<expr> lengths = split_lengths(n, length);
    const expr total = std::accumulate(lengths.begin(), lengths.end(), expr{0});
    if (lengths.size() != n.output_count() || refuted(equal(total, length)))
        fail("cannot split a dimension of ", length, " into ", n.output_count(), " outputs of the sizes ", lengths);

    // The reshapes change nothing, and have the lengths checked at the call where they are not proved.
    length = total;
    x = n.reshape(x, dims);
    op::input_refs parts;
    expr start = 0;
    for (const expr& each : lengths) {
        if (refuted(less_equal(0, each)))
            fail("the sizes ", lengths, " must not be negative");
        length = each;
        parts.push_back(n.reshape(n.slice(x, axis, start, start + each), dims));
        start = start + each;
    }
    return parts;
}

instruction_ref import_expand(node& n) {
    instruction_ref x = n.input(0);
    return n.broadcast(x, broadcast_dims(x->dims(), n.sizes(1)));
}

instruction_ref import_tile(node& n) {
    const std::vector<expr> repeats = n.sizes(1);
    instruction_ref x = n.input_of_rank(0, repeats.size());
    std::vector<expr> once;
    std::vector<expr> repeated;
    std::vector<expr> merged;
    for (std::size_t d = 0; d < repeats.size(); ++d) {
        const expr& dim = x->dims()[d];
        once.insert(once.end(), {1, dim});
        repeated.insert(repeated.end(), {repeats[d], dim});
        merged.push_back(repeats[d] * dim);
    }
    return n.reshape(n.broadcast(n.reshape(x, once), repeated), merged);
}

instruction_ref import_pad(node& n) {
    if (const auto mode = n.find<std::string>("mode"); mode && *mode != "constant")
        fail("the mode '", *mode, "' is not supported, only constant");
    instruction_ref x = n.input(0);
    const std::size_t rank = x->dims().size();
    const integer_list axes = n.has_input(3) ? n.integers(3) : identity_permutation(rank);
    const std::vector<expr> amounts = n.sizes(1);
    op::axis_mask(axes, rank);
    if (amounts.size() != 2 * axes.size())
        fail("the pads ", amounts, " must be two for each of the axes ", axes);

    op::pad padding{std::vector<expr>(2 * rank, 0)};
    for (std::size_t i = 0; i < axes.size(); ++i) {
        const std::size_t d = normalize_axis(axes[i], rank);
        padding.pads[d] = amounts[i];
        padding.pads[rank + d] = amounts[axes.size() + i];
    }
    if (!n.has_input(2))
        return n.add(padding, x);
    if (is_float(x->type()) && n.is_constant(2)) {
        padding.value = n.real(2);
        return n.add(padding, x);
    }
    // The attribute is a double, which holds neither data nor every integer.
    instruction_ref inside = n.add(padding, n.broadcast(n.scalar(bool_type, 1), x->dims()));
    return n.elementwise("where", {inside, n.add(padding, x), n.reshape(n.input(2), {})});
}

/// The gathers, each of which has one attribute.
importer gathering(std::string_view name, const char* attribute) {
    return [=](node& n) { return n.add(make_op(name, {{attribute, n.integer_or(attribute, 0)}}), n.inputs()); };
}

instruction_ref import_trilu(node& n) {
    instruction_ref x = n.input(0);
    const std::size_t rank = x->dims().size();
    if (rank < 2)
        fail("the input is ", x->get_shape(), " but must have at least 2 dimensions");
    const std::vector<expr> matrix = op::sublist(x->dims(), rank - 2);
    instruction_ref column = op::positions_along(n, matrix, 1);
    instruction_ref diagonal = apply(n, pointwise_kind::sub, column, op::positions_along(n, matrix, 0));
    instruction_ref k = n.has_input(1) ? n.reshape(n.input(1), {}) : n.scalar(int64_type, 0);
    instruction_ref dropped = n.elementwise(n.flag("upper", true) ? "less" : "greater", {diagonal, k});
    return n.elementwise("where", {dropped, n.scalar(x->type(), 0), x});
}

const importer_registration registered{
    {"Concat", import_concat},
    {"Expand", import_expand},
    {"Flatten", import_flatten},
    {"Gather", gathering("gather", "axis")},
    {"GatherElements", gathering("gather_elements", "axis")},
    {"GatherND", gathering("gathernd", "batch_dims")},
    {"Pad", import_pad},
    {"Reshape", import_reshape},
    {"Slice", import_slice},
    {"Split", import_split},
    {"Squeeze", with_axes("squeeze")},
    {"Tile", import_tile},
    {"Transpose", import_transpose},
    {"Trilu", import_trilu},
    {"Unsqueeze", with_axes("unsqueeze")},
};

} // namespace
} // namespace ingot::onnx
