#include "src/ir/text_literal.hpp"

#include <charconv>
#include <cmath>
#include <cstring>

namespace ingot::text {
namespace {

/// One element of any type, in the low bytes. Every host that Ingot supports is little-endian.
using element_bits = std::uint64_t;

element_bits encode_real(element_type type, double x) {
    element_bits bits = 0;
    write_real(type, &bits, x, false);
    return bits;
}

/// Nothing if the next token is a number that `type` cannot hold.
std::optional<element_bits> read_element(lexer& source, element_type type) {
    const token start = source.peek();
    if (start.kind == token_kind::bits) {
        const element_bits bits = to_unsigned(source.next(), start.spelling.substr(2), 16);
        const bool fits = size_of(type) == sizeof bits || bits >> (8 * size_of(type)) == 0;
        return fits ? std::optional(bits) : std::nullopt;
    }
    if (is_float(type)) {
        const double x = source.read_real();
        const element_bits bits = encode_real(type, x);
        const double stored = read_real(type, &bits);
        const bool fits = std::isfinite(x) == std::isfinite(stored) && std::isnan(x) == std::isnan(stored);
        return fits ? std::optional(bits) : std::nullopt;
    }
    if (type == uint64_type && start.kind == token_kind::integer)
        return to_unsigned(source.next(), start.spelling);
    const std::int64_t x = source.read_integer();
    element_bits bits = 0;
    write_integer(type, &bits, x);
    const bool fits = read_integer(type, &bits) == x && (x >= 0 || is_signed(type));
    return fits ? std::optional(bits) : std::nullopt;
}

template <class... Format>
std::string digits_of(auto number, Format... format) {
    std::array<char, 32> buffer{};
    return {buffer.begin(), std::to_chars(buffer.begin(), buffer.end(), number, format...).ptr};
}

double real_of(std::string_view digits) {
    double x = 0;
    std::from_chars(digits.begin(), digits.end(), x);
    return x;
}

/// The shortest decimal that reads back as these bits, or else the bits themselves.
std::string real_text(element_type type, element_bits bits) {
    const double x = read_real(type, &bits);
    const auto reads_back = [&](std::string_view digits) { return encode_real(type, real_of(digits)) == bits; };
    if (std::isnan(x))
        return reads_back("nan") ? "nan" : "0x" + digits_of(bits, 16);
    constexpr int narrow_digits = 5;
    constexpr double whole_below = 1e5;
    if (size_of(type) < sizeof(float) && (x != std::floor(x) || std::abs(x) >= whole_below)) {
        for (int precision = 1; precision <= narrow_digits; ++precision) {
            if (std::string digits = digits_of(x, std::chars_format::general, precision); reads_back(digits))
                return digits;
        }
    }
    if (type == float_type) {
        // Reading rounds twice, through double, which a few floats do not survive.
        if (std::string digits = digits_of(static_cast<float>(x)); reads_back(digits))
            return digits;
    }
    return digits_of(x);
}

std::string element_text(element_type type, const char* element) {
    element_bits bits = 0;
    std::memcpy(&bits, element, size_of(type));
    const int used_bits = type == bool_type ? 1 : bit_width_of(type);
    if (used_bits < 8 && bits >> used_bits != 0)
        return "0x" + digits_of(bits, 16);
    if (is_float(type))
        return real_text(type, bits);
    return is_signed(type) ? digits_of(read_integer(type, &bits)) : digits_of(bits);
}

} // namespace

literal read_elements(lexer& source, const shape& s) {
    const token start = source.peek();
    if (s.type() == tuple_type || s.dynamic())
        fail_at(start, "a literal must be one tensor with fixed sizes, not ", s);
    std::vector<element_bits> elements;
    source.read_list("{", "}", [&] {
        const token first = source.peek();
        const auto bits = read_element(source, s.type());
        if (!bits)
            fail_at(first, source.source_since(first), " does not fit in ", name_of(s.type()));
        elements.push_back(*bits);
    });
    if (elements.size() != s.elements() && elements.size() != 1)
        fail_at(start, s, " needs ", s.elements(), " elements, or one for all, not ", elements.size());

    const argument values(s);
    const std::size_t size = size_of(s.type());
    const std::size_t count = s.elements();
    for (std::size_t i = 0; i < count; ++i)
        std::memcpy(values.data() + i * size, &elements[elements.size() == 1 ? 0 : i], size);
    return literal{values};
}

void write_elements(std::ostream& out, const literal& values, std::size_t most) {
    const shape& s = values.get_shape();
    const std::size_t size = size_of(s.type());
    const bool uniform = s.elements() > 1 && std::memcmp(values.data(), values.data() + size, s.bytes() - size) == 0;
    const std::size_t count = uniform ? 1 : s.elements();
    out << '{';
    for (std::size_t i = 0; i < std::min(count, most); ++i)
        out << (i > 0 ? ", " : "") << element_text(s.type(), values.data() + i * size);
    out << (count > most ? ", ...}" : "}");
}

} // namespace ingot::text
