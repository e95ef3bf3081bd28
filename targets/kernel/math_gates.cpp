#include "targets/kernel/math_gates.hpp"

#include "targets/kernel/math_coefficients.hpp"
#include "targets/kernel/math_support.hpp"

#include <numbers>

namespace ingot::kernel {

value quick_one_plus_erf(const value& x) {
    // The polynomial falls all the way to -infinity, so a large argument needs no limit.
    const value a = abs(x);
    const value tail = quick_exp2(a * polynomial(a, coefficients::erfc_quick));
    return select(x < 0, tail, 2 - tail);
}

value quick_one_plus_tanh(const value& x) {
    return quick_reciprocal(fma(quick_exp2(x * (-2 * std::numbers::log2e)), 0.5, 0.5));
}

} // namespace ingot::kernel
