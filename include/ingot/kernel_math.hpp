#pragma once

#include <ingot/kernel.hpp>

/// Functions written in the kernel language, once for all targets. Each takes scalars or vectors.
namespace ingot::kernel {

// float32 and float64, over their whole range. docs/numerics.md gives the errors.
value exp(const value& x);
value log(const value& x);
value sin(const value& x);
value cos(const value& x);
value tanh(const value& x);
value erf(const value& x);
value rsqrt(const value& x);
value pow(const value& base, const value& exponent);
/// Exact, with the dividend's sign.
value fmod(const value& a, const value& b);
/// The bits of `a / b`. On a GPU, the lanes of a float32 vector share the work on a scalar divisor.
value divide(const value& a, const value& b);

// One instruction for each float32 on a GPU, which takes subnormal numbers as zeros. Otherwise e^x, 2^x and `1 / x`.
value quick_exp(const value& x);
value quick_exp2(const value& x);
value quick_reciprocal(const value& x);
/// With `quick_exp`; its relative error stays below 2^-14.
value quick_erf(const value& x);

/// Between any two element types, with the results of `write_real` and `write_integer`.
value convert(const value& x, element_type type, bool saturate = true);

} // namespace ingot::kernel
