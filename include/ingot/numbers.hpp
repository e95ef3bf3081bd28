#pragma once

#include <ingot/element_type.hpp>

#include <cmath>
#include <concepts>
#include <limits>
#include <type_traits>

/// The C++ types of a tensor's elements.
namespace ingot {

/// One element of a float type of 8 or 16 bits. It rounds as `write_real` does, and its arithmetic is that of float.
template <element_type Type, class Bits>
class narrow_float {
public:
    narrow_float() = default;
    template <std::convertible_to<double> T>
    narrow_float(T x) {
        write_real(Type, &bits_, static_cast<double>(x));
    }

    operator float() const { return static_cast<float>(read_real(Type, &bits_)); }

    narrow_float& operator+=(float x) { return *this = *this + x; }
    narrow_float& operator-=(float x) { return *this = *this - x; }
    narrow_float& operator*=(float x) { return *this = *this * x; }
    narrow_float& operator/=(float x) { return *this = *this / x; }

private:
    Bits bits_ = 0;
};

using half = narrow_float<half_type, std::uint16_t>;
using bf16 = narrow_float<bf16_type, std::uint16_t>;

namespace fp8 {
using fp8e4m3fn = narrow_float<fp8e4m3fn_type, std::uint8_t>;
using fp8e5m2 = narrow_float<fp8e5m2_type, std::uint8_t>;
using fp8e4m3fnuz = narrow_float<fp8e4m3fnuz_type, std::uint8_t>;
using fp8e5m2fnuz = narrow_float<fp8e5m2fnuz_type, std::uint8_t>;
} // namespace fp8

namespace detail {

/// `tuple_type` stands for none.
template <class T>
inline constexpr element_type element_type_for = [] {
    if constexpr (std::same_as<T, bool>) {
        return bool_type;
    } else if constexpr (std::integral<T> && sizeof(T) <= 8) {
        constexpr int smaller_widths = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
        return static_cast<element_type>(int8_type + 2 * smaller_widths + (std::is_signed_v<T> ? 0 : 1));
    } else {
        return std::same_as<T, float> ? float_type : std::same_as<T, double> ? double_type : tuple_type;
    }
}();
template <element_type Type, class Bits>
inline constexpr element_type element_type_for<narrow_float<Type, Bits>> = Type;

} // namespace detail

/// A C++ type that a tensor's elements can have.
template <class T>
concept tensor_element = detail::element_type_for<std::remove_cv_t<T>> != tuple_type;

/// True for equal integers, and for finite floats that are at most one step apart in their common type.
template <tensor_element A, tensor_element B>
bool float_equal(A a, B b) {
    using common = decltype(a + b);
    const auto x = static_cast<common>(a);
    const auto y = static_cast<common>(b);
    if constexpr (std::integral<common>)
        return x == y;
    else
        return std::isfinite(x) && std::isfinite(y) && std::nextafter(x, y) == y;
}

} // namespace ingot

template <ingot::element_type Type, class Bits>
struct std::numeric_limits<ingot::narrow_float<Type, Bits>> { // NOLINT(bugprone-std-namespace-modification)
    using number = ingot::narrow_float<Type, Bits>;

    static constexpr bool is_specialized = true;
    static constexpr bool is_signed = true;
    static constexpr bool is_integer = false;
    static constexpr bool has_infinity = sizeof(Bits) == 2 || Type == ingot::fp8e5m2_type;
    static constexpr bool has_quiet_NaN = true; // NOLINT(readability-identifier-naming)

    static number max() { return ingot::format_of(Type).largest; }
    static number lowest() { return -ingot::format_of(Type).largest; }
    static number min() { return std::ldexp(1.0, 1 - ingot::format_of(Type).bias); }
    static number epsilon() { return std::ldexp(1.0, -ingot::format_of(Type).mantissa_bits); }
    static number quiet_NaN() { return std::nan(""); } // NOLINT(readability-identifier-naming)
    static number infinity()
        requires has_infinity
    {
        number result;
        ingot::write_real(Type, &result, HUGE_VAL, false);
        return result;
    }
};
