#include "targets/kernel/byte_instructions.hpp"
#include "targets/kernel/fp8_instructions.hpp"
#include "targets/kernel/math_support.hpp"

#include <cmath>

// Every conversion to or from a float narrower than float32 goes through float32. On the way in from a type that
// float32 cannot hold it rounds to odd, which keeps all that the second rounding needs, so the two act as one.
namespace ingot::kernel {
namespace {

constexpr unsigned float_mantissa_bits = 23;
constexpr int float_bias = 127;

bool is_narrow_float(element_type type) { return is_float(type) && size_of(type) < size_of(float_type); }

/// The bits that `write_real` stores for `x` in a narrow float.
std::uint32_t code_of(element_type type, double x, bool saturate = true) {
    std::uint8_t byte = 0;
    std::uint16_t word = 0;
    write_real(type, size_of(type) == 1 ? static_cast<void*>(&byte) : &word, x, saturate);
    return size_of(type) == 1 ? byte : word;
}

/// How the bits of a narrow float relate to those of float32.
struct narrow_layout {
    float_format format;
    unsigned dropped_bits;
    /// What float32 has more in its exponent field, for the same normal number.
    std::uint32_t rebias;
    std::uint32_t sign;
    unsigned sign_distance;
    std::uint32_t largest_code;
    /// The power of two that is the smallest subnormal.
    int unit_exponent;
};

narrow_layout layout_of(element_type type) {
    const float_format& format = format_of(type);
    const auto width = static_cast<unsigned>(bit_width_of(type));
    return {.format = format,
            .dropped_bits = float_mantissa_bits - static_cast<unsigned>(format.mantissa_bits),
            .rebias = static_cast<std::uint32_t>(float_bias - format.bias) << float_mantissa_bits,
            .sign = 1U << (width - 1),
            .sign_distance = 32 - width,
            .largest_code = code_of(type, format.largest),
            .unit_exponent = 1 - format.bias - format.mantissa_bits};
}

constexpr std::uint32_t e8m0_nan = 0xff;
/// The bits of 2^-127, which is the code 0 of E8M0 and subnormal in float32.
constexpr std::uint32_t e8m0_least = 1U << (float_mantissa_bits - 1);

value decode_e8m0(const value& x) {
    const value code = cast(bits_of(x), uint32_type);
    return select(code == e8m0_nan, not_a_number, bitcast(max(code << float_mantissa_bits, e8m0_least), float_type));
}

value encode_e8m0(const value& x, bool saturate) {
    const value bits = bits_of(abs(x));
    value code = select(bits < e8m0_least / 2 * 3, 0, (bits + e8m0_least) >> float_mantissa_bits);
    code = saturate ? min(code, e8m0_nan - 1) : select(bits < e8m0_least / 4 * 3, e8m0_nan, code);
    return bitcast(cast(select(is_nan(x), e8m0_nan, code), uint8_type), fp8e8m0_type);
}

value widen_small_integer(const value& x) {
    const int spare_bits = 8 - bit_width_of(x.type());
    return (bitcast(x, compute_type(x.type())) << spare_bits) >> spare_bits;
}

value keep_low_bits(const value& x, element_type type) {
    return bitcast(cast(x, uint8_type) & ((1U << bit_width_of(type)) - 1), type);
}

value widen(const value& x) {
    if (x.type() == fp8e8m0_type)
        return decode_e8m0(x);
    if (x.owner().converts_natively(x.type()))
        return cast(x, float_type);
    if (has_fp8_instructions(x.owner().target(), x.type()))
        return decode_fp8(x);
    // e5m2 is the upper byte of a half.
    if (x.type() == fp8e5m2_type && x.owner().converts_natively(half_type))
        return cast(bitcast(cast(bits_of(x), uint16_type) << 8, half_type), float_type);
    const narrow_layout layout = layout_of(x.type());
    const value code = cast(bits_of(x), uint32_type);
    if (layout.rebias == 0)
        return bitcast(code << layout.dropped_bits, float_type);

    const value magnitude = code & (layout.sign - 1);
    const value normal = bitcast((magnitude << layout.dropped_bits) + layout.rebias, float_type);
    const value subnormal = cast(bitcast(magnitude, int32_type), float_type) * std::ldexp(1.0, layout.unit_exponent);
    value result = select((magnitude >> layout.format.mantissa_bits) == 0, subnormal, normal);
    const value nan = layout.format.has_negative_zero ? magnitude > layout.largest_code : code == layout.sign;
    if (layout.format.has_nan)
        result = select(nan, not_a_number, result);
    if (layout.format.has_infinity)
        result = select(magnitude == layout.largest_code + 1, infinity, result);
    return flip_sign(result, (code & layout.sign) << layout.sign_distance);
}

/// The code nearest to a float32 that is not negative, as if the exponent had no upper limit.
value nearest_code(const value& a, const narrow_layout& layout) {
    const value bits = bits_of(a);
    const value tie_breaker = (bits >> layout.dropped_bits) & 1;
    const std::uint32_t below_half = (1U << (layout.dropped_bits - 1)) - 1;
    const value normal = (bits + tie_breaker + (below_half - layout.rebias)) >> layout.dropped_bits;
    if (layout.rebias == 0)
        return normal;
    // Beside this number the last place of float32 is the subnormals' unit, so the addition does the rounding.
    const value anchor = real_like(a, std::ldexp(1.0, layout.unit_exponent + static_cast<int>(float_mantissa_bits)));
    return select(a < std::ldexp(1.0, 1 - layout.format.bias), bits_of(a + anchor) - bits_of(anchor), normal);
}

/// Turns the saturated FP8 values of `x` into NaN or infinity, where `x` rounds to more than the largest number.
value undo_saturation(const value& saturated, const value& x) {
    const narrow_layout layout = layout_of(saturated.type());
    const double largest = layout.format.largest;
    const double tie = largest + std::ldexp(0.5, std::ilogb(largest) - layout.format.mantissa_bits);
    const value overflows = layout.largest_code % 2 == 0 ? abs(x) > tie : abs(x) >= tie;
    const value code = bits_of(saturated);
    const value beyond =
        layout.format.has_negative_zero ? select(overflows, code + 1, code) : select(overflows, layout.sign, code);
    return bitcast(beyond, saturated.type());
}

value narrow(const value& x, element_type type, bool saturate) {
    if (type == fp8e8m0_type)
        return encode_e8m0(x, saturate);
    if (x.owner().converts_natively(type))
        return cast(x, type);
    if (has_fp8_instructions(x.owner().target(), type))
        return saturate ? encode_fp8(x, type) : undo_saturation(encode_fp8(x, type), x);
    const narrow_layout layout = layout_of(type);
    value code = nearest_code(abs(x), layout);
    code = select(code > layout.largest_code, code_of(type, infinity, saturate), code);
    code = select(is_nan(x), code_of(type, not_a_number), code);
    const value with_sign = code | (sign_bit(x) >> layout.sign_distance);
    code = layout.format.has_negative_zero ? with_sign : select(code == 0, code, with_sign);
    if (!layout.format.has_nan)
        code = select(is_nan(x), 0, code);
    return bitcast(cast(code, bits_type(type)), type);
}

value double_to_odd_float(const value& x) {
    const value nearest = cast(x, float_type);
    const value back = cast(nearest, double_type);
    const value bits = bits_of(nearest);
    const value truncated = select(abs(back) > abs(x), bits - 1, bits);
    return select(back == x, nearest, bitcast(truncated | 1, float_type));
}

/// An integer as the float of its own size.
value integer_to_odd_real(const value& x) {
    const element_type type = size_of(x.type()) == size_of(float_type) ? float_type : double_type;
    const float_format& format = format_of(type);
    const std::int64_t low_bits = (std::int64_t{1} << format.exponent_bits) - 1;
    const value odd = (x | ((x & low_bits) + low_bits)) & ~low_bits;
    const value nearest = cast(x, type);
    return select(abs(nearest) < std::ldexp(2.0, format.mantissa_bits), nearest, cast(odd, type));
}

value to_odd_float(const value& x) {
    if (x.type() == float_type)
        return x;
    if (x.type() == double_type)
        return double_to_odd_float(x);
    return size_of(x.type()) < size_of(float_type) ? cast(x, float_type) : to_odd_float(integer_to_odd_real(x));
}

value saturate_to_integer(const value& x, element_type type) {
    const unsigned digits = static_cast<unsigned>(bit_width_of(type)) - (is_signed(type) ? 1 : 0);
    const std::uint64_t highest = ~std::uint64_t{0} >> (64 - digits);
    const double too_high = std::ldexp(1.0, static_cast<int>(digits));
    const double lowest = is_signed(type) ? -too_high : 0;
    if (digits <= 16) {
        // Each bound is one instruction in this form, and takes NaN to itself.
        const value number = is_signed(type) ? select(is_nan(x), 0, x) : x;
        const value above = select(number > lowest, number, lowest);
        return cast(cast(select(above < highest, above, highest), int32_type), compute_type(type));
    }
    const value from_lowest = select(x > lowest, x, select(is_nan(x), real_like(x, 0), lowest));
    const value overflows = x >= too_high;
    return select(overflows, highest, cast(select(overflows, 0, from_lowest), compute_type(type)));
}

} // namespace

value convert(const value& x, element_type type, bool saturate) {
    if (x.type() == type)
        return x;
    if (is_narrow_float(x.type()))
        return convert(widen(x), type, saturate);
    if (is_storage_only(x.type()))
        return convert(widen_small_integer(x), type, saturate);
    if (type == bool_type)
        return x != 0;
    if (is_narrow_float(type))
        return narrow(to_odd_float(x), type, saturate);
    if (is_storage_only(type))
        return keep_low_bits(is_float(x.type()) ? saturate_to_integer(x, type) : x, type);
    if (x.type() == float_type && has_byte_instructions(x, type))
        return encode_bytes(x, type);
    if (type == float_type && has_byte_instructions(x, x.type()))
        return decode_bytes(x);
    if (is_float(x.type()) && is_integer(type))
        return saturate_to_integer(x, type);
    return cast(x, type);
}

} // namespace ingot::kernel
