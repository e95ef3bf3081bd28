#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string_view>

namespace ingot {

enum element_type : std::uint8_t {
    bool_type,
    int8_type,
    uint8_type,
    int16_type,
    uint16_type,
    int32_type,
    uint32_type,
    int64_type,
    uint64_type,
    half_type,
    bf16_type,
    float_type,
    double_type,
    fp8e4m3fn_type,
    fp8e5m2_type,
    fp8e4m3fnuz_type,
    fp8e5m2fnuz_type,
    /// A power of two, or NaN. It has no sign and no zero.
    fp8e8m0_type,
    // The types of fewer than 8 bits take a byte for each element, as in ml_dtypes. The code is in the low bits; the
    // others are ignored when it is read, and written as zeros.
    fp6e2m3_type,
    fp6e3m2_type,
    fp4e2m1_type,
    int4_type,
    uint4_type,
    int2_type,
    uint2_type,
    /// The type of an instruction with several results; it has no elements of its own.
    tuple_type,
};

/// How a floating-point type lays out its bits.
struct float_format {
    int exponent_bits;
    int mantissa_bits;
    int bias;
    bool has_infinity;
    /// Without it, the sign bit alone is the one NaN.
    bool has_negative_zero;
    double largest;
    bool has_nan = true;
};

/// The bytes that an element takes in a tensor.
std::size_t size_of(element_type type);
/// The bits of its code.
int bit_width_of(element_type type);
/// True for the types of fewer than 8 bits and for E8M0. They can be moved and converted, but have no arithmetic.
bool is_storage_only(element_type type);
bool is_float(element_type type);
/// True for the signed and unsigned integers, not for bool.
bool is_integer(element_type type);
/// True for the signed integers and the floats other than E8M0.
bool is_signed(element_type type);
const float_format& format_of(element_type type);

/// The type in which arithmetic on `type` is done: float32 for the narrower floats, else `type` itself.
element_type compute_type(element_type type);

/// The name in the text form: `half`, `float`, `int32`, ...
std::string_view name_of(element_type type);
std::optional<element_type> element_type_named(std::string_view name);
std::ostream& operator<<(std::ostream& out, element_type type);

/// Writes `x` as one element. Floats round once, to nearest even; the FP8 types saturate unless told not to.
/// FP4 and FP6 always saturate, and take NaN as 0. E8M0 takes the magnitude, and rounds ties up.
/// Integers truncate towards zero and saturate, and take NaN as 0. bool is `x != 0`.
void write_real(element_type type, void* element, double x, bool saturate = true);
double read_real(element_type type, const void* element);

/// Writes `x` as one element; an integer type keeps its low bits.
void write_integer(element_type type, void* element, std::int64_t x);
/// Reads an integer or bool exactly (uint64 as its bits); a float converts as `write_real` would to int64.
std::int64_t read_integer(element_type type, const void* element);

/// The value of `type` that `write_real` stores for `x`.
double round_to(element_type type, double x);

} // namespace ingot
