#include <ingot/element_type.hpp>
#include <ingot/error.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace ingot {
namespace {

struct type_facts {
    std::string_view name;
    std::size_t size;
    bool is_signed;
    /// All zero for the types that are not floats.
    float_format format;
    /// The bits of the last byte that are no part of the code.
    int spare_bits = 0;
};

constexpr std::array<type_facts, tuple_type + 1> all_types{{
    {"bool", 1, false, {}},
    {"int8", 1, true, {}},
    {"uint8", 1, false, {}},
    {"int16", 2, true, {}},
    {"uint16", 2, false, {}},
    {"int32", 4, true, {}},
    {"uint32", 4, false, {}},
    {"int64", 8, true, {}},
    {"uint64", 8, false, {}},
    {"half", 2, true, {5, 10, 15, true, true, 65504}},
    {"bf16", 2, true, {8, 7, 127, true, true, 0x1.fep127}},
    {"float", 4, true, {8, 23, 127, true, true, std::numeric_limits<float>::max()}},
    {"double", 8, true, {11, 52, 1023, true, true, std::numeric_limits<double>::max()}},
    {"fp8e4m3fn", 1, true, {4, 3, 7, false, true, 448}},
    {"fp8e5m2", 1, true, {5, 2, 15, true, true, 57344}},
    {"fp8e4m3fnuz", 1, true, {4, 3, 8, false, false, 240}},
    {"fp8e5m2fnuz", 1, true, {5, 2, 16, false, false, 57344}},
    {"fp8e8m0", 1, false, {8, 0, 127, false, false, 0x1p127}},
    {"fp6e2m3", 1, true, {2, 3, 1, false, true, 7.5, false}, 2},
    {"fp6e3m2", 1, true, {3, 2, 3, false, true, 28, false}, 2},
    {"fp4e2m1", 1, true, {2, 1, 1, false, true, 6, false}, 4},
    {"int4", 1, true, {}, 4},
    {"uint4", 1, false, {}, 4},
    {"int2", 1, true, {}, 6},
    {"uint2", 1, false, {}, 6},
    {"tuple", 0, false, {}},
}};

const type_facts& facts(element_type type) { return all_types.at(type); }

template <class T>
T load(const void* element) {
    T x;
    std::memcpy(&x, element, sizeof x);
    return x;
}

template <class T>
void store(void* element, T x) {
    std::memcpy(element, &x, sizeof x);
}

/// The code of a type of one byte.
std::uint8_t low_bits(element_type type, std::uint64_t bits) {
    return static_cast<std::uint8_t>(bits & (0xffU >> facts(type).spare_bits));
}

void store_low_bits(element_type type, void* element, std::uint64_t bits) {
    switch (size_of(type)) {
    case 1:
        store(element, low_bits(type, bits));
        break;
    case 2:
        store(element, static_cast<std::uint16_t>(bits));
        break;
    case 4:
        store(element, static_cast<std::uint32_t>(bits));
        break;
    default:
        store(element, bits);
    }
}

/// The special codes of a float of up to 16 bits.
struct float_codes {
    std::uint32_t sign;
    /// The largest finite magnitude.
    std::uint32_t largest;
    std::uint32_t nan;

    explicit float_codes(const float_format& f)
        : sign(1U << (f.exponent_bits + f.mantissa_bits)), largest(sign - 1), nan(sign) {
        if (!f.has_nan) {
            nan = 0;
        } else if (f.has_infinity) {
            largest -= 1U << f.mantissa_bits;
            nan = largest + 1 + (1U << (f.mantissa_bits - 1));
        } else if (f.has_negative_zero) {
            nan = largest--;
        }
    }
};

/// The code of a magnitude, rounded to nearest even, as if the exponent had no upper limit.
std::uint64_t round_magnitude(const float_format& f, double magnitude) {
    const auto bits = std::bit_cast<std::uint64_t>(magnitude);
    const int exponent = static_cast<int>(bits >> 52U) - 1023;
    const int kept_exponent = std::max(exponent, 1 - f.bias);
    const int dropped = 52 - f.mantissa_bits + kept_exponent - exponent;
    if (dropped > 54)
        return 0;
    const std::uint64_t significand = (bits & ((1ULL << 52U) - 1)) | (1ULL << 52U);
    const std::uint64_t bias = (1ULL << (dropped - 1)) - 1 + ((significand >> dropped) & 1U);
    return (static_cast<std::uint64_t>(kept_exponent + f.bias - 1) << f.mantissa_bits) +
           ((significand + bias) >> dropped);
}

std::uint32_t encode(const float_format& f, double x, bool saturate) {
    const float_codes codes(f);
    const std::uint32_t sign = std::signbit(x) ? codes.sign : 0;
    if (std::isnan(x))
        return f.has_nan ? codes.nan | sign : 0;
    const std::uint64_t magnitude = round_magnitude(f, std::fabs(x));
    if (magnitude > codes.largest) {
        if (saturate || !f.has_nan)
            return codes.largest | sign;
        return (f.has_infinity ? codes.largest + 1 : codes.nan) | sign;
    }
    return magnitude == 0 && !f.has_negative_zero ? 0 : static_cast<std::uint32_t>(magnitude) | sign;
}

double decode(const float_format& f, std::uint32_t code) {
    const float_codes codes(f);
    const std::uint32_t magnitude = code & (codes.sign - 1);
    double x = std::numeric_limits<double>::quiet_NaN();
    if (magnitude <= codes.largest && (code != codes.nan || !f.has_nan)) {
        const int exponent = std::max(static_cast<int>(magnitude >> f.mantissa_bits), 1);
        const int unit = exponent - f.bias - f.mantissa_bits + 1023;
        x = (magnitude - (static_cast<std::uint32_t>(exponent - 1) << f.mantissa_bits)) *
            std::bit_cast<double>(static_cast<std::uint64_t>(unit) << 52U);
    } else if (f.has_infinity && magnitude == codes.largest + 1) {
        x = std::numeric_limits<double>::infinity();
    }
    return (code & codes.sign) != 0 ? -x : x;
}

constexpr std::uint8_t e8m0_nan = 0xff;
constexpr int e8m0_bias = 127;

std::uint8_t encode_e8m0(double x, bool saturate) {
    if (std::isnan(x))
        return e8m0_nan;
    const auto half_a_binade = std::uint64_t{1} << 51U;
    const int code =
        static_cast<int>((std::bit_cast<std::uint64_t>(std::fabs(x)) + half_a_binade) >> 52U) - 1023 + e8m0_bias;
    const int nearest = std::clamp(code, 0, e8m0_nan - 1);
    return saturate || nearest == code ? static_cast<std::uint8_t>(nearest) : e8m0_nan;
}

double decode_e8m0(std::uint8_t code) {
    return code == e8m0_nan ? std::numeric_limits<double>::quiet_NaN() : std::ldexp(1.0, code - e8m0_bias);
}

std::uint64_t saturated_integer(element_type type, double x) {
    if (std::isnan(x))
        return 0;
    const bool has_sign = is_signed(type);
    const int bits = bit_width_of(type) - (has_sign ? 1 : 0);
    const std::uint64_t most = ~std::uint64_t{0} >> (64 - bits);
    const double limit = std::ldexp(1.0, bits);
    if (x >= limit)
        return most;
    if (x <= (has_sign ? -limit : 0))
        return has_sign ? ~most : 0;
    return has_sign ? static_cast<std::uint64_t>(static_cast<std::int64_t>(x)) : static_cast<std::uint64_t>(x);
}

/// A double that rounds to any narrower float as the integer itself would: bits that don't fit become one sticky bit.
double to_double_for_rounding(std::int64_t x) {
    constexpr std::int64_t low_bits = 0x7ff;
    const bool fits = x > -(std::int64_t{1} << 53) && x < (std::int64_t{1} << 53);
    return static_cast<double>(fits || (x & low_bits) == 0 ? x : (x & ~low_bits) | (low_bits + 1));
}

} // namespace

std::size_t size_of(element_type type) { return facts(type).size; }
int bit_width_of(element_type type) { return static_cast<int>(8 * size_of(type)) - facts(type).spare_bits; }
bool is_storage_only(element_type type) { return type >= fp8e8m0_type && type <= uint2_type; }
bool is_float(element_type type) { return facts(type).format.exponent_bits != 0; }
bool is_integer(element_type type) { return type != bool_type && type != tuple_type && !is_float(type); }
bool is_signed(element_type type) { return facts(type).is_signed; }

const float_format& format_of(element_type type) {
    if (!is_float(type))
        fail(type, " is not a floating-point type");
    return facts(type).format;
}

element_type compute_type(element_type type) {
    if (is_float(type))
        return type == double_type ? type : float_type;
    if (is_storage_only(type))
        return is_signed(type) ? int8_type : uint8_type;
    return type;
}

std::string_view name_of(element_type type) { return facts(type).name; }

std::optional<element_type> element_type_named(std::string_view name) {
    const auto* found = std::ranges::find(all_types, name, &type_facts::name);
    if (found == all_types.end() || found->size == 0)
        return std::nullopt;
    return static_cast<element_type>(found - all_types.begin());
}

std::ostream& operator<<(std::ostream& out, element_type type) { return out << name_of(type); }

void write_real(element_type type, void* element, double x, bool saturate) {
    const std::size_t size = size_of(type);
    if (type == float_type)
        store(element, static_cast<float>(x));
    else if (type == double_type)
        store(element, x);
    else if (type == bool_type)
        store(element, static_cast<std::uint8_t>(x != 0));
    else if (is_integer(type))
        store_low_bits(type, element, saturated_integer(type, x));
    else if (type == fp8e8m0_type)
        store(element, encode_e8m0(x, saturate));
    else
        store_low_bits(type, element, encode(format_of(type), x, saturate && size == 1));
}

double read_real(element_type type, const void* element) {
    if (type == float_type)
        return load<float>(element);
    if (type == double_type)
        return load<double>(element);
    if (type == uint64_type)
        return static_cast<double>(load<std::uint64_t>(element));
    if (type == bool_type || is_integer(type))
        return static_cast<double>(read_integer(type, element));
    if (type == fp8e8m0_type)
        return decode_e8m0(load<std::uint8_t>(element));
    return decode(format_of(type),
                  size_of(type) == 1 ? low_bits(type, load<std::uint8_t>(element)) : load<std::uint16_t>(element));
}

void write_integer(element_type type, void* element, std::int64_t x) {
    if (is_integer(type))
        store_low_bits(type, element, static_cast<std::uint64_t>(x));
    else
        write_real(type, element, type == double_type ? static_cast<double>(x) : to_double_for_rounding(x));
}

std::int64_t read_integer(element_type type, const void* element) {
    switch (type) {
    case bool_type:
        return static_cast<std::int64_t>(load<std::uint8_t>(element) != 0);
    case int8_type:
        return load<std::int8_t>(element);
    case uint8_type:
    case uint4_type:
    case uint2_type:
        return low_bits(type, load<std::uint8_t>(element));
    case int4_type:
    case int2_type: {
        const int sign = 1 << (bit_width_of(type) - 1);
        return (low_bits(type, load<std::uint8_t>(element)) ^ sign) - sign;
    }
    case int16_type:
        return load<std::int16_t>(element);
    case uint16_type:
        return load<std::uint16_t>(element);
    case int32_type:
        return load<std::int32_t>(element);
    case uint32_type:
        return load<std::uint32_t>(element);
    case int64_type:
    case uint64_type:
        return load<std::int64_t>(element);
    default:
        return static_cast<std::int64_t>(saturated_integer(int64_type, read_real(type, element)));
    }
}

double round_to(element_type type, double x) {
    std::uint64_t element = 0;
    write_real(type, &element, x);
    return read_real(type, &element);
}

} // namespace ingot
