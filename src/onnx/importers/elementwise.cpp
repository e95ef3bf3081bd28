#include "src/onnx/term.hpp"

namespace ingot::onnx {
namespace {

using op::apply;
using enum op::pointwise_kind;

/// The op of that name, on the node's inputs broadcast against each other.
importer same_as(std::string_view name) {
    return [name](node& n) { return n.elementwise(name, n.inputs()); };
}

/// The binary op of that name, over any number of inputs.
importer folding(std::string_view name) {
    return [name](node& n) {
        instruction_ref result = n.input(0);
        for (std::size_t i = 1; i < n.input_count(); ++i)
            result = n.elementwise(name, {result, n.input(i)});
        return result;
    };
}

instruction_ref import_mean(node& n) {
    instruction_ref total = op::widen(n, n.input(0));
    for (std::size_t i = 1; i < n.input_count(); ++i)
        total = n.elementwise("add", {total, op::widen(n, n.input(i))});
    return n.convert(apply(n, div, total, op::size_like(n, total, n.input_count())), n.input(0)->type());
}

/// `a <= b` is not `!(a > b)` where there is NaN.
importer or_equal(std::string_view strict, std::string_view opposite) {
    return [=](node& n) {
        const op::input_refs inputs = n.inputs();
        if (!is_float(inputs[0]->type()))
            return apply(n, logical_not, n.elementwise(opposite, inputs));
        instruction_ref strictly = n.elementwise(strict, inputs);
        return apply(n, logical_or, strictly, n.elementwise("equal", inputs));
    };
}

instruction_ref import_mod(node& n) { return n.elementwise(n.flag("fmod") ? "fmod" : "mod", n.inputs()); }

instruction_ref import_pow(node& n) {
    instruction_ref base = n.input(0);
    instruction_ref exponent = n.input(1);
    element_type type = is_float(base->type()) ? base->type() : double_type;
    if (exponent->type() != type)
        type = compute_type(type);
    instruction_ref power = n.elementwise("pow", {n.convert(base, type), n.convert(exponent, type)});
    // A whole power that is computed a little low must not be truncated.
    if (!is_float(base->type()) && !is_float(exponent->type()))
        power = apply(n, nearbyint, power);
    return n.convert(power, base->type());
}

instruction_ref import_bitwise_not(node& n) {
    instruction_ref x = n.input(0);
    return apply(n, bitwise_xor, x, op::size_like(n, x, -1));
}

instruction_ref import_is_inf(node& n) {
    instruction_ref x = op::widen(n, n.input(0));
    const bool negative = n.flag("detect_negative", true);
    const bool positive = n.flag("detect_positive", true);
    instruction_ref infinite = n.add(make_op("isinf"), x);
    if (negative == positive)
        return positive ? infinite : n.scalar_like(infinite, 0);
    return apply(n, logical_and, infinite, apply(n, positive ? greater : less, x, n.scalar_like(x, 0)));
}

instruction_ref import_clip(node& n) {
    instruction_ref x = n.input(0);
    if (n.opset() < 11) {
        const double largest = format_of(float_type).largest;
        return clamp(term{n, x}, n.real_or("min", -largest), n.real_or("max", largest)).get();
    }
    if (n.has_input(1))
        x = apply(n, max, x, n.broadcast(n.reshape(n.input(1), {}), x->dims()));
    if (n.has_input(2))
        x = apply(n, min, x, n.broadcast(n.reshape(n.input(2), {}), x->dims()));
    return x;
}

instruction_ref import_leaky_relu(node& n) {
    return n.add(make_op("leaky_relu", {{"alpha", n.real_or("alpha", 0.01)}}), n.input(0));
}

instruction_ref import_prelu(node& n) {
    instruction_ref x = n.input(0);
    instruction_ref sloped = apply(n, mul, x, n.broadcast(n.input(1), x->dims()));
    return apply(n, where, apply(n, less, x, n.scalar_like(x, 0)), sloped, x);
}

instruction_ref import_bit_shift(node& n) {
    n.required<std::string>("direction");
    const bool left = n.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
    return n.elementwise(left ? "shift_left" : "shift_right", n.inputs());
}

const importer_registration registered{
    {"Abs", same_as("abs")},
    {"Acos", same_as("acos")},
    {"Acosh", same_as("acosh")},
    {"Add", same_as("add")},
    {"And", same_as("logical_and")},
    {"Asin", same_as("asin")},
    {"Asinh", same_as("asinh")},
    {"Atan", same_as("atan")},
    {"Atanh", same_as("atanh")},
    {"BitShift", import_bit_shift},
    {"BitwiseAnd", same_as("bitwise_and")},
    {"BitwiseNot", import_bitwise_not},
    {"BitwiseOr", same_as("bitwise_or")},
    {"BitwiseXor", same_as("bitwise_xor")},
    {"Ceil", same_as("ceil")},
    {"Clip", import_clip},
    {"Cos", same_as("cos")},
    {"Cosh", same_as("cosh")},
    {"Div", same_as("div")},
    {"Equal", same_as("equal")},
    {"Erf", same_as("erf")},
    {"Exp", same_as("exp")},
    {"Expm1", same_as("expm1")},
    {"Floor", same_as("floor")},
    {"Greater", same_as("greater")},
    {"GreaterOrEqual", or_equal("greater", "less")},
    {"Identity", [](node& n) { return n.input(0); }},
    {"IsInf", import_is_inf},
    {"IsNaN", same_as("isnan")},
    {"LeakyRelu", import_leaky_relu},
    {"Less", same_as("less")},
    {"LessOrEqual", or_equal("less", "greater")},
    {"Log", same_as("log")},
    {"Log1p", same_as("log1p")},
    {"Max", folding("max")},
    {"Mean", import_mean},
    {"Min", folding("min")},
    {"Mod", import_mod},
    {"Mul", same_as("mul")},
    {"Neg", same_as("neg")},
    {"Not", same_as("not")},
    {"Or", same_as("logical_or")},
    {"PRelu", import_prelu},
    {"Pow", import_pow},
    {"Reciprocal", same_as("recip")},
    {"Relu", same_as("relu")},
    {"Round", same_as("nearbyint")},
    {"Sigmoid", same_as("sigmoid")},
    {"Sign", same_as("sign")},
    {"Sin", same_as("sin")},
    {"Sinh", same_as("sinh")},
    {"Sqrt", same_as("sqrt")},
    {"Sub", same_as("sub")},
    {"Sum", folding("add")},
    {"Tan", same_as("tan")},
    {"Tanh", same_as("tanh")},
    {"Where", same_as("where")},
    {"Xor", same_as("logical_xor")},
};

} // namespace
} // namespace ingot::onnx
