#pragma once

#include <ingot/kernel_math.hpp>

#include <limits>
#include <span>
#include <string_view>

/// What the files behind math.hpp share.
namespace ingot::kernel {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// The layout of `x`'s type; an error that names the function unless that is float32 or float64.
const float_format& real_format(std::string_view function_name, const value& x);
/// The unsigned integer type with the size of `type`.
element_type bits_type(element_type type);
value bits_of(const value& x);
/// `constant` in the type and the lanes of `model`.
value real_like(const value& model, double constant);

value is_nan(const value& x);
/// The sign bit of a float, where it stands among its bits.
value sign_bit(const value& x);
/// Negates `x` where `sign`, bits of the same size, has the sign bit.
value flip_sign(const value& x, const value& sign);
/// These keep a NaN in `x`, and cost less than `min` and `max`.
value at_most(const value& x, double limit);
value at_least(const value& x, double limit);
/// The scalar that is true if any lane is.
value any_lane(const value& condition);

/// `coefficients[0] + coefficients[1] * x + ...`, with at least two coefficients.
value polynomial(const value& x, std::span<const double> coefficients);

/// Added to a float below half its size, this rounds it to an integer and leaves that in the sum's lowest bits.
double rounding_offset(element_type type);

/// log(2) as `high + low`. `high` is so short that its product with any exponent is exact.
struct split_constant {
    double high;
    double low;
};
split_constant log_of_two(element_type type);

/// `exp(x + correction)`, where the correction, if there is one, is below the last place of `x`.
value corrected_exp(const value& x, const value& correction);

/// `a / b` for a finite `a` and a `b` from 1 to 2^100. On a GPU it takes no branch, and rounds wrongly only near a tie.
value moderate_quotient(const value& a, const value& b);

} // namespace ingot::kernel
