#include "src/compile/weight_codes.hpp"

#include "src/runtime/device/cpu/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <limits>

namespace ingot::quantizing {
namespace {

/// A scale of `type` that is no less than `wanted`, so that nothing is clipped, and is never 0.
float usable_scale(double wanted, element_type type) {
    const float_format& format = format_of(type);
    const double unit = std::ldexp(1.0, -format.mantissa_bits);
    const double least = std::max<double>(std::ldexp(unit, 1 - format.bias), std::numeric_limits<float>::min());
    const double nearest = round_to(type, std::max(wanted, least));
    return static_cast<float>(nearest >= wanted ? nearest : round_to(type, nearest + std::max(nearest * unit, least)));
}

/// `std::nearbyint` for magnitudes below 2^22, without its call.
float nearest_whole(float x) {
    constexpr float no_fraction = 0x1.8p23F;
    return (x + no_fraction) - no_fraction;
}

/// The value of each code of a float of 16 bits.
const std::vector<float>& values_of_codes(element_type type) {
    const auto tabulate = [](element_type narrow) {
        std::vector<float> values(std::size_t{1} << 16U);
        for (std::size_t i = 0; i < values.size(); ++i) {
            const auto code = static_cast<std::uint16_t>(i);
            values[i] = static_cast<float>(read_real(narrow, &code));
        }
        return values;
    };
    static const std::vector<float> halves = tabulate(half_type);
    static const std::vector<float> brain_floats = tabulate(bf16_type);
    return type == half_type ? halves : brain_floats;
}

/// Calls `use` with a function from an element's number to its value.
template <class Use>
void with_reader(const argument& tensor, const Use& use) {
    const element_type type = tensor.get_shape().type();
    if (type == float_type)
        use([values = reinterpret_cast<const float*>(tensor.data())](std::size_t i) { return values[i]; });
    else
        use([codes = reinterpret_cast<const std::uint16_t*>(tensor.data()),
             values = values_of_codes(type).data()](std::size_t i) { return values[codes[i]]; });
}

/// Rows are taken this many at a time, so that transposed weights are read in whole cache lines.
constexpr std::size_t strip_rows = 32;

/// Calls `body(first, count)` for each strip of rows, in parallel.
void for_each_strip(std::size_t rows, const std::function<void(std::size_t, std::size_t)>& body) {
    const auto strips = static_cast<std::int64_t>((rows + strip_rows - 1) / strip_rows);
    runtime::parallel_ranges(strips, [&](std::size_t begin, std::size_t end) {
        for (std::size_t first = begin * strip_rows; first < end * strip_rows; first += strip_rows)
            body(first, std::min(strip_rows, rows - first));
    });
}

void read_rows(const stored_weights& weights, std::size_t first, std::size_t count, float* to) {
    const std::size_t rows = weights.rows();
    const std::size_t depth = weights.depth();
    with_reader(weights.tensor, [&](const auto& element) {
        if (!weights.transposed) {
            for (std::size_t i = 0; i < count * depth; ++i)
                to[i] = element(first * depth + i);
            return;
        }
        constexpr std::size_t line = 16;
        for (std::size_t start = 0; start < depth; start += line)
            for (std::size_t i = 0; i < count; ++i)
                for (std::size_t k = start; k < std::min(start + line, depth); ++k)
                    to[i * depth + k] = element(k * rows + first + i);
    });
}

/// The least and the largest of finite numbers and 0. As integers, their bits compare in vectors.
std::pair<float, float> range_of(std::span<const float> values) {
    std::uint32_t low = std::bit_cast<std::uint32_t>(-0.0F);
    std::int32_t high = 0;
    for (const float x : values) {
        low = std::max(low, std::bit_cast<std::uint32_t>(x));
        high = std::max(high, std::bit_cast<std::int32_t>(x));
    }
    return {std::bit_cast<float>(low), std::bit_cast<float>(high)};
}

/// Writes a group's codes, two to a byte, and gives its scale and its zero point.
std::pair<float, float> pack_group(std::span<const float> members, element_type scale_type, char* bytes) {
    constexpr float highest = 15;
    const auto [low, high] = range_of(members);
    const float scale = usable_scale((double{high} - low) / highest, scale_type);
    const float zero = nearest_whole(-low / scale);
    const auto code = [&](float x) {
        return static_cast<int>(std::clamp(nearest_whole(x / scale) + zero, 0.0F, highest));
    };
    for (std::size_t i = 0; i < members.size() / 2; ++i)
        bytes[i] = static_cast<char>(code(members[2 * i]) + 16 * code(members[2 * i + 1]));
    if (members.size() % 2 != 0)
        bytes[members.size() / 2] = static_cast<char>(code(members.back()));
    return {scale, zero};
}

} // namespace

bool stored_weights::is_finite() const {
    std::atomic<bool> finite = true;
    const std::size_t length = depth();
    for_each_strip(rows(), [&](std::size_t first, std::size_t count) {
        with_reader(tensor, [&](const auto& element) {
            int others = 0;
            for (std::size_t i = first * length; i < (first + count) * length; ++i)
                others |= std::isfinite(element(i)) ? 0 : 1;
            if (others != 0)
                finite = false;
        });
    });
    return finite;
}

weight_matrix::weight_matrix(const stored_weights& weights)
    : rows(weights.rows()), depth(weights.depth()), values(rows * depth) {
    for_each_strip(rows,
                   [&](std::size_t first, std::size_t count) { read_rows(weights, first, count, row(first).data()); });
}

double largest_code(element_type type) { return round_to(type, std::numeric_limits<double>::infinity()); }

weight_codes codes_by_row(const weight_matrix& weights, element_type type) {
    const argument codes{shape{type, {weights.rows, weights.depth}}};
    const bool is_whole = is_integer(type);
    std::vector<float> scales(weights.rows);
    for_each_strip(weights.rows, [&](std::size_t first, std::size_t count) {
        char* next = codes.data() + first * weights.depth;
        for (std::size_t i = first; i < first + count; ++i) {
            const auto [low, high] = range_of(weights.row(i));
            const float scale = usable_scale(std::max(-low, high) / largest_code(type), float_type);
            for (const float x : weights.row(i)) {
                if (is_whole)
                    *next++ = static_cast<char>(static_cast<int>(nearest_whole(x / scale)));
                else
                    write_real(type, next++, x / scale);
            }
            scales[i] = scale;
        }
    });
    return {codes, argument::from_values(shape{float_type, {weights.rows, 1}}, scales)};
}

weight_codes codes_by_group(const stored_weights& weights, std::size_t group, element_type scale_type) {
    const std::size_t depth = weights.depth();
    const std::size_t groups = (depth + group - 1) / group;
    const std::size_t row_bytes = (depth + 1) / 2;
    const shape grid{scale_type, {weights.rows(), groups}};
    const weight_codes made{argument{shape{uint8_type, {weights.rows(), row_bytes}}}, argument{grid},
                            argument{grid.with_type(uint4_type)}};
    for_each_strip(weights.rows(), [&](std::size_t first, std::size_t count) {
        std::vector<float> strip(count * depth);
        read_rows(weights, first, count, strip.data());
        for (std::size_t row = first; row < first + count; ++row) {
            for (std::size_t k = 0, place = row * groups; k < depth; k += group, ++place) {
                const auto [scale, zero] =
                    pack_group(std::span{strip}.subspan((row - first) * depth + k, std::min(group, depth - k)),
                               scale_type, made.codes.data() + row * row_bytes + k / 2);
                write_real(scale_type, made.scales.data() + place * size_of(scale_type), scale);
                made.zeros.data()[place] = static_cast<char>(zero);
            }
        }
    });
    return made;
}

} // namespace ingot::quantizing
