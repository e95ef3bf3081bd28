#include "targets/kernel/math_support.hpp"

#include <ingot/error.hpp>

#include <cmath>

namespace ingot::kernel {

const float_format& real_format(std::string_view function_name, const value& x) {
    if (x.type() != float_type && x.type() != double_type)
        fail(function_name, " takes float or double in a kernel, not ", x.type());
    return format_of(x.type());
}

element_type bits_type(element_type type) {
    switch (size_of(type)) {
    case 1:
        return uint8_type;
    case 2:
        return uint16_type;
    case 4:
        return uint32_type;
    default:
        return uint64_type;
    }
}

value bits_of(const value& x) { return bitcast(x, bits_type(x.type())); }

value real_like(const value& model, double constant) {
    return splat(model.owner().real(model.type(), constant), model.lanes());
}

value is_nan(const value& x) { return x != x; } // NOLINT(misc-redundant-expression)

value sign_bit(const value& x) { return bits_of(x) & (std::uint64_t{1} << (8 * size_of(x.type()) - 1)); }

value flip_sign(const value& x, const value& sign) { return bitcast(bits_of(x) ^ sign, x.type()); }

value at_most(const value& x, double limit) { return select(x > limit, limit, x); }

value at_least(const value& x, double limit) { return select(x < limit, limit, x); }

value any_lane(const value& condition) {
    if (condition.lanes() == 1)
        return condition;
    if (condition.owner().target().arch == architecture::host)
        return condition.owner().intrinsic("llvm.vector.reduce.or", {{bool_type}}, {condition}).at(0);
    value result = extract(condition, 0);
    for (int lane = 1; lane < condition.lanes(); ++lane)
        result = result | extract(condition, lane);
    return result;
}

value polynomial(const value& x, std::span<const double> coefficients) {
    value sum = real_like(x, coefficients.back());
    for (std::size_t i = coefficients.size() - 1; i-- > 0;)
        sum = fma(sum, x, coefficients[i]);
    return sum;
}

double rounding_offset(element_type type) { return std::ldexp(1.5, format_of(type).mantissa_bits); }

split_constant log_of_two(element_type type) {
    if (type == float_type)
        return {0x1.62e4p-1, 0x1.7f7d1cp-20};
    return {0x1.62e42fefa38p-1, 0x1.ef35793c7673p-45};
}

} // namespace ingot::kernel
