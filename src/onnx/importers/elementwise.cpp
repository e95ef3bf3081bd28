#include "src/onnx/term.hpp"

#include <algorithm>
#include <cmath>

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

term power_in(element_type type, const term& base, const term& exponent) {
    return term::call("pow", {base.to(type), exponent.to(type)}).to(base.type());
}

/// The low bits of a power do not depend on the width in which it is computed.
term integer_power(const term& base, const term& exponent) {
    const element_type wide = is_signed(exponent.type()) ? int64_type : uint64_type;
    return power_in(base.type() == exponent.type() ? base.type() : wide, base, exponent);
}

/// True for a constant exponent of whole numbers that float32 holds.
bool has_short_whole_exponent(node& n) {
    return n.is_constant(1) &&
           std::ranges::all_of(n.reals(1), [](double x) { return std::abs(x) <= 0x1p24 && x == std::floor(x); });
}

term import_pow(node& n) {
    const term base = input_term(n, 0);
    const term exponent = input_term(n, 1);
    if (base.type() == exponent.type())
        return power_in(base.type(), base, exponent);
    if (is_float(base.type())) {
        // float32 would make a long odd exponent even.
        const bool is_long =
            is_integer(exponent.type()) && size_of(exponent.type()) > 2 && !has_short_whole_exponent(n);
        return power_in(is_long ? double_type : compute_type(base.type()), base, exponent);
    }
    if (!is_float(exponent.type()))
        return integer_power(base, exponent);
    const term whole = exponent.to(int64_type);
    term exact = integer_power(base, whole);
    if (has_short_whole_exponent(n))
        return exact;
    const term is_whole = term::call("equal", {whole.to(double_type), exponent.to(double_type)});
    return term::call("where", {is_whole, exact, power_in(double_type, base, exponent)});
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
