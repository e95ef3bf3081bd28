// With m = floor(2^p / d), n * m / 2^p falls short of n / d by less than n / 2^p. So for n < 2^p its floor is the
// quotient or one less, and the remainder tells which.
#include "targets/codegen/division.hpp"

namespace ingot::codegen {
namespace {

using kernel::value;

int precision_of(element_type type) { return type == int32_type ? 31 : 62; }

/// The upper half of the product of two uint32 or two uint64.
value multiply_high(const value& a, const value& b) {
    if (a.type() == uint32_type)
        return cast((cast(a, uint64_type) * cast(b, uint64_type)) >> 32, uint32_type);
    constexpr std::int64_t low_half = 0xFFFFFFFF;
    const value a_low = a & low_half;
    const value a_high = a >> 32;
    const value b_low = b & low_half;
    const value b_high = b >> 32;
    const value lowest = a_low * b_low;
    const value middle = a_high * b_low + (lowest >> 32);
    const value crossed = a_low * b_high + (middle & low_half);
    return a_high * b_high + (middle >> 32) + (crossed >> 32);
}

} // namespace

expr multiplier_for(const expr& divisor, element_type type) {
    return expr{std::int64_t{1} << precision_of(type)} / divisor;
}

division divide_natural(const value& dividend, const value& divisor, const value& multiplier) {
    const element_type type = dividend.type();
    const element_type natural = type == int32_type ? uint32_type : uint64_type;
    const int spare_bits = 8 * static_cast<int>(size_of(type)) - precision_of(type);
    const value scaled = bitcast(dividend, natural) << spare_bits;
    const value estimate = bitcast(multiply_high(scaled, cast(multiplier, natural)), type);
    const value rest = dividend - estimate * divisor;
    const value is_short = rest >= divisor;
    return {estimate + cast(is_short, type), select(is_short, rest - divisor, rest)};
}

division divide_signed(const value& dividend, const value& divisor, const value& multiplier) {
    // For n < 0, floor(n / d) is ~(~n / d).
    const value sign = dividend >> (8 * size_of(dividend.type()) - 1);
    const value quotient = divide_natural(dividend ^ sign, divisor, multiplier).quotient ^ sign;
    return {quotient, dividend - quotient * divisor};
}

} // namespace ingot::codegen
