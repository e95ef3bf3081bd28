#include "targets/kernel/math_coefficients.hpp"
#include "targets/kernel/math_support.hpp"
#include "targets/kernel/state.hpp"

#include <numbers>

namespace ingot::kernel {
namespace {

using table = std::span<const double>;

/// `x` as `n * log(2) + r`, with an integer `n`.
struct reduced_exponent {
    value n;
    /// Its lowest bits are `n` plus the bias that was asked for.
    value biased_bits;
    value r;
};

reduced_exponent reduce_exponent(const value& x, int bias) {
    const double offset = rounding_offset(x.type()) + bias;
    const value shifted = fma(x, std::numbers::log2e, offset);
    const value n = shifted - offset;
    const split_constant log2 = log_of_two(x.type());
    return {n, bits_of(shifted), fma(n, -log2.low, fma(n, -log2.high, x))};
}

value exp_polynomial(const value& r) {
    return polynomial(r, r.type() == float_type ? table{coefficients::exp_float} : table{coefficients::exp_double});
}

/// `exp(x) - 1`, where `exp(x)` is a normal number.
value exp_minus_one(const value& x) {
    const float_format& format = format_of(x.type());
    const reduced_exponent reduced = reduce_exponent(x, format.bias);
    const value scale = bitcast(reduced.biased_bits << format.mantissa_bits, x.type());
    return fma(fma(reduced.r * reduced.r, exp_polynomial(reduced.r), reduced.r), scale, scale - 1);
}

/// `x * 2^n`, rounded once even if it is subnormal. The exponent was reduced with twice the format's bias.
value scale_by_exponent(const value& x, const reduced_exponent& reduced) {
    function& f = x.owner();
    if (x.type() == float_type && x.lanes() == 16 && has_feature(f.target(), "avx512f")) {
        const value all_lanes = f.integer(int16_type, -1);
        const value current_rounding = f.integer(int32_type, 4);
        return f.intrinsic("llvm.x86.avx512.mask.scalef.ps.512", {{float_type, 16}},
                           {x, reduced.n, x, all_lanes, current_rounding})[0];
    }
    // 2^n itself may be out of range, but its two halves are not.
    const int shift = format_of(x.type()).mantissa_bits;
    const value first = (reduced.biased_bits >> 1) << shift;
    const value second = (reduced.biased_bits << shift) - first;
    return x * bitcast(first, x.type()) * bitcast(second, x.type());
}

} // namespace

value corrected_exp(const value& x, const value& correction) {
    const float_format& format = real_format("exp", x);
    const double overflows = (format.bias + 2) * std::numbers::ln2;
    const double vanishes = -(format.bias + format.mantissa_bits + 1) * std::numbers::ln2;

    const reduced_exponent reduced = reduce_exponent(at_least(at_most(x, overflows), vanishes), 2 * format.bias);
    const value r = correction.defined() ? reduced.r + correction : reduced.r;
    const value near_one = fma(fma(exp_polynomial(r), r, 1), r, 1);
    // Scaling a zero is fast. A product that underflows is not on x86, and a masked softmax is full of those.
    return scale_by_exponent(select(x < vanishes, 0, near_one), reduced);
}

value exp(const value& x) { return corrected_exp(x, {}); }

value tanh(const value& x) {
    real_format("tanh", x);
    constexpr double rounds_to_one = 20;
    const value grown = exp_minus_one(at_most(abs(x), rounds_to_one) * 2);
    return flip_sign(moderate_quotient(grown, grown + 2), sign_bit(x));
}

value erf(const value& x) {
    real_format("erf", x);
    const bool single = x.type() == float_type;
    const value a = at_most(abs(x), single ? coefficients::erf_float_limit : coefficients::erf_double_limit);
    const value p = polynomial(a, single ? table{coefficients::erf_float} : table{coefficients::erf_double});
    return flip_sign(abs(exp_minus_one(-fma(a, p, a))), sign_bit(x));
}

value quick_erf(const value& x) {
    if (x.type() != float_type || x.owner().target().arch == architecture::host)
        return erf(x);
    const value a = at_most(abs(x), coefficients::erf_float_limit);
    const value t = fma(a, polynomial(a, table{coefficients::erf_float}), a);
    // Near 0 the difference would cancel, and 1 - exp(-t) is t - t^2 / 2.
    return flip_sign(select(t < 0x1p-6, fma(t * -0.5, t, t), 1 - quick_exp(-t)), sign_bit(x));
}

} // namespace ingot::kernel
