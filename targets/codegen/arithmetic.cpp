#include "targets/codegen/arithmetic.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "src/ops/quantization.hpp"
#include "targets/kernel/math_support.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ingot::codegen {
namespace {

using kernel::value;
using kind = op::pointwise_kind;

/// Integer division is defined for every divisor, where the hardware's is not for 0, nor for -1 at the lowest value.
value divide_integers(const value& a, const value& b, bool remainder) {
    const bool has_sign = is_signed(a.type());
    const value special = has_sign ? (b == 0) | (b == -1) : b == 0;
    const value divisor = select(special, 1, b);
    if (remainder)
        return a % divisor;
    return select(special, a * b, a / divisor);
}

value remainder_of(const value& a, const value& b, bool with_sign_of_divisor) {
    const value rest = is_float(a.type()) ? kernel::fmod(a, b) : divide_integers(a, b, true);
    if (!with_sign_of_divisor || !is_signed(a.type()))
        return rest;
    return select((rest != 0) & ((rest < 0) ^ (b < 0)), rest + b, rest);
}

/// By squaring. A negative exponent gives 0 for all bases but 1 and -1, for which only its lowest bit matters.
value integer_power(const value& base, const value& exponent) {
    kernel::function& f = base.owner();
    value start = splat(f.integer(base.type(), 1), base.lanes());
    value bits = exponent;
    if (is_signed(base.type())) {
        start = select((exponent < 0) & (base != 1) & (base != -1), 0, start);
        bits = select(exponent < 0, exponent & 1, exponent);
    }
    const auto has_bits = [](const kernel::values& state) { return any_lane(state[2] != 0); };
    const auto take_bit = [](const kernel::values& state) {
        const value& power = state[0];
        const value& square = state[1];
        return kernel::values{select((state[2] & 1) != 0, power * square, power), square * square, state[2] >> 1};
    };
    return f.loop_while({start, base, bits}, has_bits, take_bit)[0];
}

value apply_unary(kind what, const value& x) {
    switch (what) {
    case kind::neg:
        return -x;
    case kind::abs:
        return is_signed(x.type()) ? abs(x) : x;
    case kind::sqrt:
        return sqrt(x);
    case kind::rsqrt:
        return rsqrt(x);
    case kind::exp:
        return exp(x);
    case kind::log:
        return log(x);
    case kind::sin:
        return sin(x);
    case kind::cos:
        return cos(x);
    case kind::tanh:
        return tanh(x);
    case kind::erf:
        return erf(x);
    case kind::floor:
        return floor(x);
    case kind::ceil:
        return ceil(x);
    case kind::nearbyint:
        return nearbyint(x);
    case kind::isnan:
        return !(abs(x) >= 0);
    case kind::logical_not:
        return !x;
    default:
        fail("the op ", op::pointwise{what}.name(), " does not take one input");
    }
}

value apply_binary(kind what, const value& a, const value& b) {
    switch (what) {
    case kind::add:
        return a + b;
    case kind::sub:
        return a - b;
    case kind::mul:
        return a * b;
    case kind::div:
        return divide_integers(a, b, false);
    case kind::mod:
    case kind::fmod:
        return remainder_of(a, b, what == kind::mod);
    case kind::min:
        return kernel::min(a, b);
    case kind::max:
        return kernel::max(a, b);
    case kind::pow:
        return is_float(a.type()) ? pow(a, b) : integer_power(a, b);
    case kind::equal:
        return a.type() == bool_type ? !(a ^ b) : a == b;
    case kind::less:
        return a < b;
    case kind::greater:
        return a > b;
    case kind::logical_and:
    case kind::bitwise_and:
        return a & b;
    case kind::logical_or:
    case kind::bitwise_or:
        return a | b;
    case kind::logical_xor:
    case kind::bitwise_xor:
        return a ^ b;
    default:
        fail("the op ", op::pointwise{what}.name(), " does not take two inputs");
    }
}

value reinterpreted(const value& x, element_type from, element_type to) {
    // A constant or a choice holds the infinity of e5m2 as a float, which must not saturate.
    const value stored = kernel::convert(x, from, from != fp8e5m2_type);
    const int bits = bit_width_of(to);
    return bitcast(bits < 8 ? bitcast(stored, uint8_type) & ((1 << bits) - 1) : stored, to);
}

value field_of(const value& bytes, const value& places, std::int64_t bits) {
    const value shifted = cast(bytes, uint32_type) >> ((cast(places, uint32_type) * bits) & 7);
    return cast(shifted & ((1 << bits) - 1), uint8_type);
}

} // namespace

value widen(const value& x) {
    return x.type() == compute_type(x.type()) ? x : kernel::convert(x, compute_type(x.type()));
}

instruction_ref field_converted_by(instruction_ref ins) {
    if (!ins->is<op::convert>() || ins->type() != float_type || !ins->input(0)->is<op::convert>())
        return nullptr;
    instruction_ref code = ins->input(0);
    instruction_ref field = code->input(0);
    const bool is_whole_field = field->is<op::extract_bits>() && is_integer(code->type()) &&
                                std::cmp_equal(bit_width_of(code->type()), field->as<op::extract_bits>().bits);
    return is_whole_field ? field : nullptr;
}

// A GPU converts integers at an eighth of the rate at which it adds. So the field stays where it is in its byte, as the
// fraction of a float whose exponent gives its lowest bit the value 1, and the float with a field of 0 is subtracted.
value convert_field(instruction_ref ins, const value& bytes, const value& places, const value& less) {
    constexpr int fraction_bits = 23;
    constexpr int exponent_bias = 127;
    const std::int64_t bits = field_converted_by(ins)->as<op::extract_bits>().bits;
    const value shift = (cast(places, uint32_type) * bits) & 7;
    const int sign = is_signed(ins->input(0)->type()) ? 1 << (bits - 1) : 0;
    const value zero = ((exponent_bias + fraction_bits - shift) << fraction_bits) | (sign << shift);
    const value field = cast(bytes, uint32_type) & (((1 << bits) - 1) << shift);
    const value offset = bitcast(zero, float_type);
    return bitcast(field ^ zero, float_type) - (less.defined() ? offset + less : offset);
}

bool subtracts_small_integer(instruction_ref ins) {
    if (!ins->is<op::pointwise>() || ins->as<op::pointwise>().kind != kind::sub)
        return false;
    instruction_ref x = ins->input(1);
    while (is_rearrangement(x) || x->is<op::multibroadcast>() || x->is<op::slice>())
        x = x->input(0);
    if (const std::optional<double> only = uniform_value(x))
        return std::abs(*only) <= 255 && *only == std::trunc(*only);
    return x->is<op::convert>() && is_integer(x->input(0)->type()) && size_of(x->input(0)->type()) == 1;
}

instruction_ref scaled_term_of(instruction_ref ins) {
    if (!ins->is<op::pointwise>() || ins->as<op::pointwise>().kind != kind::add || ins->type() != float_type)
        return nullptr;
    for (instruction_ref term : ins->inputs()) {
        if (term->name() != "mul" || !is_used_once(term))
            continue;
        instruction_ref codes = term->input(0)->is<op::convert>() ? term->input(0)->input(0) : term->input(0);
        while (is_rearrangement(codes))
            codes = codes->input(0);
        if (codes->is<op::quant_dot>() || codes->type() == int8_type || codes->type() == int32_type)
            return term;
    }
    return nullptr;
}

value scalar_constant(kernel::function& f, const argument& scalar) {
    const element_type type = scalar.get_shape().type();
    return is_float(type) ? f.real(compute_type(type), read_real(type, scalar.data()))
                          : f.integer(compute_type(type), read_integer(type, scalar.data()));
}

value choose(const value& condition, const value& if_true, const value& if_false) {
    if (if_true.type() == if_false.type())
        return select(condition, if_true, if_false);
    const value wide = widen(if_true);
    return select(condition, wide, widen(if_false));
}

value apply_elementwise(instruction_ref ins, const kernel::values& inputs, bool quick) {
    if (ins->is<op::convert>())
        return kernel::convert(widen(inputs[0]), ins->type(), ins->as<op::convert>().saturate);
    if (ins->is<op::bit_cast>())
        return reinterpreted(inputs[0], ins->input(0)->type(), ins->type());
    if (ins->is<op::extract_bits>())
        return field_of(inputs[0], inputs[1], ins->as<op::extract_bits>().bits);
    const kind what = ins->as<op::pointwise>().kind;
    if (what == kind::where)
        return choose(inputs[0], inputs[1], inputs[2]);
    if (quick && what == kind::exp)
        return quick_exp(widen(inputs[0]));
    if (quick && what == kind::erf)
        return quick_erf(widen(inputs[0]));
    if (quick && what == kind::div && is_float(ins->type()) && uniform_value(ins->input(0)) == 1)
        return quick_reciprocal(widen(inputs[1]));
    if (what == kind::div && is_float(ins->type()))
        return divide(widen(inputs[0]), widen(inputs[1]));
    if (inputs.size() == 1)
        return apply_unary(what, widen(inputs[0]));
    const int lanes = std::max(inputs[0].lanes(), inputs[1].lanes());
    const value a = splat(widen(inputs[0]), lanes);
    return apply_binary(what, a, splat(widen(inputs[1]), lanes));
}

} // namespace ingot::codegen
