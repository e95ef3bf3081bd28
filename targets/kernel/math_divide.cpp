#include "targets/kernel/math_support.hpp"

namespace ingot::kernel {
namespace {

// Within these magnitudes, neither a quotient nor its remainder overflows or underflows.
constexpr double divisor_limit = 0x1p40;
constexpr double dividend_limit = 0x1p80;

value combine_lanes(value x, value (*combine)(const operand&, const operand&)) {
    while (x.lanes() > 1)
        x = combine(slice(x, 0, (x.lanes() + 1) / 2), slice(x, x.lanes() / 2, (x.lanes() + 1) / 2));
    return x;
}

/// Orders floats by magnitude, but with the zeros last. Without the product, LLVM would take the bits of a widened
/// bf16 from the narrow number, and keep both in registers.
value rank_of(const value& x) { return bits_of(abs(x) * 2) - 1; }

value are_moderate(const value& dividends) {
    const value least = rank_of(dividends.owner().real(float_type, 1 / dividend_limit));
    return (combine_lanes(abs(dividends), max) < dividend_limit) & (combine_lanes(rank_of(dividends), min) > least);
}

} // namespace

value divide(const value& a, const value& b) {
    function& f = a.owner();
    if (f.target().arch == architecture::host || a.type() != float_type || a.lanes() < 4 || b.lanes() != 1)
        return a / b;
    // A product with the correctly rounded reciprocal, corrected once by its exact remainder, is the correctly rounded
    // quotient. In this order of signs a zero keeps its own, if the divisor is positive.
    const value reciprocal = 1 / b;
    const auto by_reciprocal = [&] {
        const value estimate = a * reciprocal;
        return values{fma(-fma(estimate, b, -a), reciprocal, estimate)};
    };
    const value is_safe = (b > 1 / divisor_limit) & (b < divisor_limit) & are_moderate(a);
    return f.branch(is_safe, by_reciprocal, [&] { return values{a / b}; }).front();
}

} // namespace ingot::kernel
