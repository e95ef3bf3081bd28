#include "targets/kernel/math_support.hpp"

#include <cmath>

namespace ingot::kernel {
namespace {

/// A finite number that is not negative, as `mantissa * 2^(exponent - bias - mantissa_bits)`.
struct integer_parts {
    value mantissa;
    value exponent;
};

integer_parts take_apart(const value& x) {
    const int shift = format_of(x.type()).mantissa_bits;
    const value bits = bits_of(x);
    const value exponent = max(bits >> shift, 1);
    return {bits - ((exponent - 1) << shift), exponent};
}

/// The remainder of finite numbers with `a >= b > 0`, by long division. Each step brings down as many zeros as
/// there is room for above the mantissa.
value positive_remainder(const value& a, const value& b) {
    const float_format& format = format_of(a.type());
    const integer_parts dividend = take_apart(a);
    const integer_parts divisor = take_apart(b);
    const auto step = [&](const values& state) {
        const value zeros = min(state[1], format.exponent_bits);
        return values{(state[0] << zeros) % divisor.mantissa, state[1] - zeros};
    };
    const values last = a.owner().loop_while(
        step({dividend.mantissa, dividend.exponent - divisor.exponent}),
        [](const values& state) { return any_lane(state[1] != 0); }, step);
    const value scale = bitcast(divisor.exponent << format.mantissa_bits, a.type());
    return cast(last[0], a.type()) * std::ldexp(1.0, -format.mantissa_bits) * scale;
}

} // namespace

value fmod(const value& a, const value& b) {
    real_format("fmod", a);
    const int lanes = std::max(a.lanes(), b.lanes());
    const value x = splat(a, lanes);
    const value dividend = abs(x);
    const value divisor = abs(splat(b, lanes));

    const value defined = (dividend < infinity) & (divisor > 0);
    const value divides = defined & (dividend >= divisor);
    const value remainder = positive_remainder(select(divides, dividend, 1), select(divides, divisor, 1));
    return select(divides, flip_sign(remainder, sign_bit(x)), select(defined, x, not_a_number));
}

} // namespace ingot::kernel
