// A group's 16 values are rounded to int8 with a scale for the whole column, so that a sum needs no scale on its way.
// That adds at most 1/254 of the column's range to the error of a weight. The weights stay 4 bits in memory.

#include "passes/analysis/attribute_of.hpp"
#include "passes/analysis/graph_element.hpp"
#include "passes/analysis/graph_facts.hpp"
#include "passes/analysis/literal_views.hpp"
#include "passes/quantize/quantization.hpp"
#include "src/ops/quantization.hpp"

#include <algorithm>
#include <limits>
#include <unordered_map>

namespace ingot::passes {
namespace {

constexpr double largest_code = 127;

instruction_ref before_float_converts(instruction_ref ins) {
    while (ins->is<op::convert>() && compute_type(ins->type()) == float_type && size_of(ins->type()) > 1)
        ins = ins->input(0);
    return ins;
}

/// The inputs of a `dequantizelinear` of [columns, depth], and its `block`.
struct coded_weights {
    std::vector<instruction_ref> inputs;
    std::vector<std::int64_t> block;
};

/// The scalar, or the value for each `group` along the depth, that only views spread to `x`. Otherwise null.
instruction_ref before_spreading(instruction_ref x, std::int64_t group) {
    const tensor_index at = index_symbols("@at", x->dims());
    const std::vector<expr> grid{x->dims()[0], ceil_div(x->dims()[1], group)};
    for (graph_element source{x, at};;) {
        if (source.index.empty() || (source.ins->dims() == grid && source.index == tensor_index{at[0], at[1] / group}))
            return source.ins;
        if (!source.leave_view())
            return nullptr;
    }
}

/// `(codes - zeros) * scales`, as MatMulNBits is imported.
std::optional<coded_weights> as_dequantized(instruction_ref weights) {
    if (weights->name() == "dequantizelinear")
        return coded_weights{weights->inputs(), attribute_of<std::vector<std::int64_t>>(weights, "block")};
    if (weights->name() != "mul" || weights->input(0)->name() != "sub")
        return std::nullopt;
    instruction_ref codes = before_float_converts(weights->input(0)->input(0));
    for (std::int64_t group = 16; group < 2 * weights->dims()[1].constant(); group *= 2) {
        instruction_ref scales = before_spreading(weights->input(1), group);
        instruction_ref zeros = before_spreading(weights->input(0)->input(1), group);
        if (scales != nullptr && zeros != nullptr && before_float_converts(zeros)->type() == codes->type())
            return coded_weights{{codes, scales, before_float_converts(zeros)}, {group}};
    }
    return std::nullopt;
}

/// The floats of [columns, depth] behind a product's right operand, or null.
instruction_ref matrix_of(instruction_ref product) {
    // An int32 sum must not wrap.
    constexpr std::int64_t deepest = 1 << 16;
    if (!product->is<op::dot>() || compute_type(product->type()) != float_type || size_of(product->type()) == 1)
        return nullptr;
    instruction_ref turned = before_float_converts(without_batch_broadcast(product->input(1)));
    if (!is_matrix_transpose(turned) || turned->dims().size() != 2 || turned->get_shape().dynamic() ||
        turned->get_shape().elements() == 0 || turned->dims()[0].constant() > deepest)
        return nullptr;
    return before_float_converts(turned->input(0));
}

bool can_round(const coded_weights& weights) {
    const element_type codes = weights.inputs[0]->type();
    return (codes == int4_type || codes == uint4_type) && weights.block.size() <= 1 &&
           std::ranges::all_of(std::span{weights.inputs}.subspan(1), [](auto each) { return each->can_eval(); });
}

instruction_ref rounded_weights(builder& b, const coded_weights& weights) {
    const auto apply = [&](std::string_view name, auto... inputs) { return b.elementwise(name, {inputs...}); };
    const auto number = [&](double x) { return b.scalar(float_type, x); };
    const auto folded = [&](instruction_ref x) { return b.constant(literal{x->eval()}); };
    std::vector<instruction_ref> inputs = weights.inputs;
    const double lowest = is_signed(inputs[0]->type()) ? -8 : 0;
    instruction_ref zeros = inputs.size() > 2 ? b.convert(inputs[2], float_type) : number(0);
    instruction_ref reach = apply("max", apply("sub", number(lowest + 15), zeros), apply("sub", zeros, number(lowest)));
    instruction_ref scales = b.convert(inputs[1], float_type);
    instruction_ref ranges = apply("mul", reach, apply("abs", scales));
    ranges = b.broadcast(ranges, broadcast_dims(ranges->dims(), std::vector<expr>{inputs[0]->dims()[0], 1}));
    instruction_ref steps = apply("div", b.add(op::reduce{op::reduce_kind::max, {1}}, ranges), number(largest_code));
    steps = folded(apply("max", steps, number(std::numeric_limits<float>::min())));
    inputs[1] = b.convert(folded(b.convert(apply("div", scales, steps), half_type)), float_type);
    instruction_ref bytes = b.add(make_op("quantizelinear", {{"out_type", int8_type}}),
                                  b.add(make_op("dequantizelinear", {{"block", weights.block}}), inputs), number(1));
    return b.transpose(b.add(make_op("dequantizelinear"), bytes, steps), {1, 0});
}

} // namespace

instruction_ref with_row_scales(builder& b, instruction_ref x) {
    const std::vector<std::int64_t> row{0};
    instruction_ref scales = b.add(make_op("quantization_scale", {{"out_type", int8_type}, {"block", row}}), x);
    instruction_ref codes = b.add(make_op("quantizelinear", {{"out_type", int8_type}, {"block", row}}), x, scales);
    return b.add(make_op("dequantizelinear", {{"block", row}}), codes, scales);
}

void quantize_activations::apply(module& m) const {
    m.ensure_return();
    std::unordered_map<instruction_ref, instruction_ref> activations;
    std::unordered_map<instruction_ref, instruction_ref> matrices;
    for (instruction_ref ins : m.instructions()) {
        instruction_ref matrix = matrix_of(ins);
        const std::optional<coded_weights> weights = matrix != nullptr ? as_dequantized(matrix) : std::nullopt;
        if (!weights || !can_round(*weights) || is_named(ins, kept))
            continue;
        builder b{m, ins};
        instruction_ref& rows = activations[ins->input(0)];
        rows = rows != nullptr ? rows : with_row_scales(b, ins->input(0));
        instruction_ref& columns = matrices[matrix];
        columns = columns != nullptr ? columns : rounded_weights(b, *weights);
        instruction_ref right = b.broadcast(columns, ins->input(1)->dims());
        if (ins->type() == float_type)
            m.replace_instruction(ins, op::dot{}, rows, right);
        else
            m.replace_instruction(ins, op::convert{ins->type()}, b.add(op::dot{}, rows, right));
    }
}

} // namespace ingot::passes
