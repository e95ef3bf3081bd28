#include "targets/kernel/math_support.hpp"

#include <cmath>
#include <numbers>

namespace ingot::kernel {
namespace {

/// A positive finite number as `2^exponent * (1 + fraction)`, with `1 + fraction` from sqrt(1/2) to sqrt(2).
struct split_real {
    value exponent;
    value fraction;
};

split_real split_near_one(const value& x) {
    const float_format& format = format_of(x.type());
    const element_type integer = x.type() == float_type ? int32_type : int64_type;
    const value subnormal = x < std::ldexp(1.0, 1 - format.bias);
    const value bits = bitcast(select(subnormal, x * std::ldexp(1.0, format.mantissa_bits), x), integer);
    const value exponent = (bits - bitcast(real_like(x, std::numbers::sqrt2 / 2), integer)) >> format.mantissa_bits;
    const value real_exponent = cast(cast(exponent, int32_type), x.type());
    return {select(subnormal, real_exponent - format.mantissa_bits, real_exponent),
            bitcast(bits - (exponent << format.mantissa_bits), x.type()) - 1};
}

/// With `s = f / (2 + f)`, `log(1 + f) = 2 s + 2/3 s^3 + 2/5 s^5 + ...`. This gives the terms from `s^first` to
/// `s^last`, divided by `s^first`.
value log_series(const value& s_squared, int first, int last) {
    std::vector<double> terms;
    for (int power = first; power <= last; power += 2)
        terms.push_back(2.0 / power);
    return polynomial(s_squared, terms);
}

/// `ordinary` where `x` is positive and finite, else the logarithm of `x`.
value with_log_limits(const value& x, const value& ordinary) {
    return select(x > 0, select(x < infinity, ordinary, x), select(x == 0, real_like(x, -infinity), not_a_number));
}

/// A number with about twice the precision of float64: the sum of its parts, of which `low` is far the smaller.
struct wide_real {
    value high;
    value low;
};

/// Exact if `a` is zero or at least as large as `b`.
wide_real exact_sum(const value& a, const value& b) {
    const value sum = a + b;
    return {sum, (a - sum) + b};
}

/// Dekker's product, which needs no fused multiply-add.
wide_real exact_product(const value& a, const value& b) {
    const auto halves = [](const value& x) {
        const value spread = x * (0x1p27 + 1);
        const value high = spread - (spread - x);
        return wide_real{high, x - high};
    };
    const wide_real x = halves(a);
    const wide_real y = halves(b);
    const value product = a * b;
    return {product, fma(x.low, y.low, fma(x.low, y.high, fma(x.high, y.low, fma(x.high, y.high, -product))))};
}

wide_real times(const wide_real& a, const wide_real& b) {
    const wide_real product = exact_product(a.high, b.high);
    return {product.high, fma(a.high, b.low, fma(a.low, b.high, product.low))};
}

wide_real plus_smaller(const wide_real& a, const wide_real& b) {
    const wide_real sum = exact_sum(a.high, b.high);
    return exact_sum(sum.high, sum.low + (a.low + b.low));
}

wide_real wide_log(const value& x) {
    const auto [exponent, f] = split_near_one(x);
    const wide_real divisor = exact_sum(real_like(x, 2), f);
    const value quotient = f / divisor.high;
    const wide_real back = exact_product(quotient, divisor.high);
    const wide_real s{quotient, ((f - back.high) - back.low - quotient * divisor.low) / divisor.high};

    const wide_real square = times(s, s);
    const wide_real two_thirds{real_like(x, 2.0 / 3), real_like(x, 0x1p-53 / 3)};
    const wide_real series = plus_smaller(two_thirds, {square.high * log_series(square.high, 5, 25), real_like(x, 0)});
    const wide_real near_zero = plus_smaller({s.high * 2, s.low * 2}, times(times(square, s), series));
    const split_constant log2 = log_of_two(double_type);
    return plus_smaller({exponent * log2.high, exponent * log2.low}, near_zero);
}

/// `a^y` for an `a` that is not negative. It is NaN where the exponent would be zero times infinity.
value positive_pow(const value& a, const value& y) {
    if (a.type() == float_type)
        return cast(exp(cast(y, double_type) * log(cast(a, double_type))), float_type);

    const wide_real logarithm = wide_log(a);
    const wide_real product = times({with_log_limits(a, logarithm.high), logarithm.low}, {y, real_like(y, 0)});
    // The low part is meaningless only where the result is 0, 1, infinite or NaN without it.
    return corrected_exp(product.high, select(abs(product.low) < 0x1p-30, product.low, 0));
}

} // namespace

value log(const value& x) {
    real_format("log", x);
    const auto [exponent, f] = split_near_one(x);
    const value s = moderate_quotient(f, f + 2);
    const value square = s * s;
    // 2 s = f - s f, which leaves the exact f as the largest term.
    const value correction = fma(square, log_series(square, 3, x.type() == float_type ? 9 : 21), -f);
    const split_constant log2 = log_of_two(x.type());
    return with_log_limits(x, fma(exponent, log2.high, fma(s, correction, exponent * log2.low) + f));
}

value pow(const value& base, const value& exponent) {
    real_format("pow", base);
    const int lanes = std::max(base.lanes(), exponent.lanes());
    const value x = splat(base, lanes);
    const value y = splat(exponent, lanes);

    const value a = abs(x);
    const value is_one = (y == 0) | ((a == 1) & !is_nan(y)) | (x == 1);
    const value magnitude = select(is_one, 1, positive_pow(a, y));

    const value whole = floor(y) == y;
    const value odd = whole & (floor(y * 0.5) != y * 0.5);
    const value result = select(odd, flip_sign(magnitude, sign_bit(x)), magnitude);
    return select((x < 0) & (a < infinity) & !whole, not_a_number, result);
}

value rsqrt(const value& x) {
    real_format("rsqrt", x);
    return 1 / sqrt(x);
}

} // namespace ingot::kernel
