// MIGraphX's further forms of the quantised ops, with which it spells the microscaled formats.

#include "src/ir/further_form.hpp"
#include "src/ops/expansion.hpp"
#include "src/ops/quantization.hpp"

namespace ingot::op {
namespace {

/// (a, b, scales of a, scales of b) is the float32 product of the scaled operands.
instruction_ref product_with_scales(builder& b, const operation& op, const input_refs& inputs) {
    if (inputs.size() != 4)
        return nullptr;
    const input_shapes shapes = shapes_of(inputs);
    expect_same_type(shapes, 0, 1);
    expect_same_type(shapes, 2, 3);
    const auto scaled = [&](std::size_t i) {
        const term scales = term{b, inputs[i + 2]}.to(float_type).broadcast(input_of(shapes, i).dims());
        return (term{b, inputs[i]}.to(float_type) * scales).get();
    };
    const operation plain = make_op(op.name() == quant_dot::name ? "dot" : "convolution", op.get_attributes());
    return b.add(plain, input_refs{scaled(0), scaled(1)});
}

/// `quantizelinear` to a float of 16 bits or more, which stops at the ends of that, or of integers by integers.
instruction_ref further_quantization(builder& b, const operation& op, const input_refs& inputs) {
    if (inputs.size() != 2 && inputs.size() != 3)
        return nullptr;
    const value given = op.to_value();
    const auto out_type = given["out_type"].to<element_type>();
    const element_type type = inputs.size() == 3 ? inputs[2]->type() : out_type;
    const bool of_integers = is_integer(inputs[0]->type()) && inputs[1]->type() == inputs[0]->type();
    const bool to_wide_float = is_float(type) && size_of(type) > 1;
    if ((!of_integers && !to_wide_float) || (out_type != type && out_type != uint8_type))
        return nullptr;
    for (std::size_t i = 0; i < 2; ++i)
        input_of(shapes_of(inputs), i, of_integers ? type_class::numbers : type_class::floats);

    const auto spread = [&](std::size_t i, element_type wide) {
        return term{b, spread_blocks(b, b.convert(inputs[i], wide), inputs[0]->dims(),
                                     given["block"].to_vector<std::int64_t>())};
    };
    const auto quotient = [&](element_type wide) { return term{b, inputs[0]}.to(wide) / spread(1, wide); };
    if (!to_wide_float) {
        const element_type whole = is_signed(inputs[0]->type()) ? int64_type : uint64_type;
        const term steps = quotient(is_integer(type) ? whole : double_type).to(double_type);
        const term shifted = inputs.size() == 3 ? steps + spread(2, double_type) : steps;
        return b.add(op.with_attributes({{"out_type", type}}), shifted.get(), b.scalar(double_type, 1));
    }
    const bool needs_double =
        of_integers || std::ranges::count(std::array{inputs[0]->type(), inputs[1]->type(), type}, double_type) > 0;
    const element_type wide = needs_double ? double_type : float_type;
    const term shifted = inputs.size() == 3 ? quotient(wide) + spread(2, wide) : quotient(wide);
    return clamp(shifted, -format_of(type).largest, format_of(type).largest).to(type).get();
}

const further_form forms[] = {{{"quant_dot", "quant_convolution"}, product_with_scales},
                              {{"quantizelinear"}, further_quantization}};

} // namespace
} // namespace ingot::op
