#include "targets/kernel/math_support.hpp"
#include "targets/kernel/state.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <numbers>

namespace ingot::kernel {
namespace {

constexpr int word_bits = 32;
constexpr std::uint64_t word_mask = 0xffffffff;

/// The bits of 2 / pi, highest first. The binary point follows the two words of zeros.
constexpr int bits_before_point = 2 * word_bits;
constexpr std::array<std::uint32_t, 40> two_over_pi = {
    0x00000000, 0x00000000, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041,
    0xfe5163ab, 0xdebbc561, 0xb7246e3a, 0x424dd2e0, 0x06492eea, 0x09d1921c, 0xfe1deb1c, 0xb129a73e,
    0xe88235f5, 0x2ebb4484, 0xe99c7026, 0xb45f7e41, 0x3991d639, 0x835339f4, 0x9c845f8b, 0xbdf9283b,
    0x1ff897ff, 0xde05980f, 0xef2f118b, 0x5a0a6d1f, 0x6d367ecf, 0x27cb09b7, 0x4f463f66, 0x9e5fea2d,
    0x7527bac7, 0xebe5f17b, 0x3d0739f7, 0x8a5292ea, 0x6bfb5fb1, 0x1f8d5d08, 0x56033046, 0xfc7b6bab};

/// An angle as `quadrant * pi / 2 + r`. Only the two lowest bits of the quadrant count.
struct reduced_angle {
    value quadrant;
    value r;
};

/// The largest angle that `reduce_moderate` takes. Its products must not round.
double moderate_limit(const value& a) {
    const machine& target = a.owner().target();
    const bool rounds_products = has_feature(target, "sse2") && !has_feature(target, "fma");
    if (rounds_products)
        return 0.75;
    return a.type() == float_type ? 0x1p17 : 0x1p40;
}

reduced_angle reduce_moderate(const value& a) {
    constexpr std::array half_pi_floats = {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50};
    constexpr std::array half_pi_doubles = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110};

    const double offset = rounding_offset(a.type());
    const value shifted = fma(a, 2 * std::numbers::inv_pi, offset);
    const value n = shifted - offset;
    value r = a;
    for (const double part : a.type() == float_type ? half_pi_floats : half_pi_doubles)
        r = fma(n, -part, r);
    return {bits_of(shifted), r};
}

/// `count` words of 2 / pi from the bit `first` on, lowest word first, each in a uint64. Kernels have no constant
/// tables, so the words pass through one row of selects for each bit of their index.
values window_of_two_over_pi(const value& first, int largest_first, std::size_t count) {
    function& f = first.owner();
    const std::size_t steps = std::bit_ceil(static_cast<std::size_t>(largest_first / word_bits) + 1);
    values words;
    for (std::size_t i = 0; i < count + steps; ++i)
        words.push_back(splat(f.integer(uint32_type, i < two_over_pi.size() ? two_over_pi[i] : 0), first.lanes()));
    for (std::size_t step = steps / 2; step > 0; step /= 2) {
        const value moves = (first & (step * word_bits)) != 0;
        for (std::size_t i = 0; i < count + step; ++i)
            words[i] = select(moves, words[i + step], words[i]);
    }

    const value shift = word_bits - (first & (word_bits - 1));
    values window;
    for (std::size_t i = count; i-- > 0;) {
        const value pair = (cast(words[i], uint64_type) << word_bits) | cast(words[i + 1], uint64_type);
        window.push_back((pair >> shift) & word_mask);
    }
    return window;
}

/// The lowest `a.size()` words of the product of two long numbers.
values multiply_words(const values& a, const values& b) {
    const value zero = a[0].owner().zero(uint64_type, a[0].lanes());
    values product(a.size(), zero);
    for (std::size_t j = 0; j < b.size(); ++j) {
        value carry = zero;
        for (std::size_t i = 0; i + j < a.size(); ++i) {
            const value sum = a[i] * b[j] + product[i + j] + carry;
            product[i + j] = sum & word_mask;
            carry = sum >> word_bits;
        }
    }
    return product;
}

/// Payne and Hanek's reduction, for finite angles from 1/2 on: the mantissa times those bits of 2 / pi that neither
/// give whole turns nor vanish. The product has two bits before the point.
reduced_angle reduce_huge(const value& a) {
    const float_format& format = format_of(a.type());
    const value bits = cast(bits_of(a), uint64_type);
    const std::uint64_t leading_one = std::uint64_t{1} << static_cast<unsigned>(format.mantissa_bits);
    const value mantissa = (bits & (leading_one - 1)) | leading_one;
    values factor{mantissa & word_mask};
    if (a.type() == double_type)
        factor.push_back(mantissa >> word_bits);

    const int skipped = format.bias + format.mantissa_bits + 2 - bits_before_point;
    const value first = (bits >> format.mantissa_bits) - skipped;
    const values product =
        multiply_words(window_of_two_over_pi(first, 2 * format.bias - skipped, 3 * factor.size()), factor);

    // From the top down, the sum is exact for as long as the words cancel.
    constexpr int point = word_bits - 2;
    const value quadrant = (product.back() + (1U << (point - 1U))) >> point;
    value fraction = cast(cast(product.back() - (quadrant << point), int32_type), double_type);
    double weight = 1;
    for (std::size_t i = product.size() - 1; i-- > 0;) {
        weight = std::ldexp(weight, -word_bits);
        fraction = fma(cast(cast(product[i], uint32_type), double_type), weight, fraction);
    }
    return {cast(quadrant, bits_type(a.type())), cast(fraction * std::ldexp(std::numbers::pi / 2, -point), a.type())};
}

reduced_angle reduce_angle(const value& a) {
    const reduced_angle moderate = reduce_moderate(a);
    const value huge = (a > moderate_limit(a)) & (a < infinity);
    const values parts = a.owner().branch(
        any_lane(huge),
        [&] {
            const reduced_angle exact = reduce_huge(a);
            return values{select(huge, exact.quadrant, moderate.quadrant), select(huge, exact.r, moderate.r)};
        },
        [&] { return values{moderate.quadrant, moderate.r}; });
    return {parts[0], parts[1]};
}

/// The terms of the sine's or cosine's series from `r^first` on, divided by `r^first`.
value taylor_series(const value& r_squared, int first) {
    const int last = r_squared.type() == float_type ? 10 : 17;
    std::vector<double> terms;
    double factorial = 1;
    for (int power = 1; power <= last; ++power) {
        factorial *= power;
        if (power >= first && (power - first) % 2 == 0)
            terms.push_back((power / 2 % 2 == 0 ? 1 : -1) / factorial);
    }
    return polynomial(r_squared, terms);
}

/// `sin(a + quarter_turns * pi / 2)`, for an `a` that is not negative.
value turned_sine(const value& a, int quarter_turns) {
    const auto [reduced_quadrant, r] = reduce_angle(a);
    const value quadrant = reduced_quadrant + quarter_turns;
    const value square = r * r;
    const value sine = fma(r * square, taylor_series(square, 3), r);
    const value cosine = fma(square, taylor_series(square, 2), 1);
    return flip_sign(select((quadrant & 1) == 0, sine, cosine), (quadrant & 2) << (8 * size_of(a.type()) - 2));
}

} // namespace

value sin(const value& x) {
    real_format("sin", x);
    return flip_sign(turned_sine(abs(x), 0), sign_bit(x));
}

value cos(const value& x) {
    real_format("cos", x);
    return turned_sine(abs(x), 1);
}

} // namespace ingot::kernel
