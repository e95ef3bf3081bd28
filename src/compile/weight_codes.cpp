#include "src/compile/weight_codes.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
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

} // namespace

weight_matrix::weight_matrix(const argument& weights, bool transposed)
    : rows(weights.get_shape().lens().at(transposed ? 1 : 0)), depth(weights.get_shape().elements() / rows),
      values(rows * depth) {
    const element_type type = weights.get_shape().type();
    const std::size_t size = size_of(type);
    const std::size_t row_stride = transposed ? 1 : depth;
    const std::size_t depth_stride = transposed ? rows : 1;
    for (std::size_t i = 0; i < rows; ++i) {
        for (std::size_t k = 0; k < depth; ++k) {
            const char* element = weights.data() + (i * row_stride + k * depth_stride) * size;
            if (type == float_type)
                std::memcpy(&values[i * depth + k], element, sizeof(float));
            else
                values[i * depth + k] = static_cast<float>(read_real(type, element));
        }
    }
}

double largest_code(element_type type) { return round_to(type, std::numeric_limits<double>::infinity()); }

weight_codes codes_by_row(const weight_matrix& weights, element_type type) {
    const argument codes{shape{type, {weights.rows, weights.depth}}};
    const bool is_whole = is_integer(type);
    std::vector<float> scales;
    char* next = codes.data();
    for (std::size_t i = 0; i < weights.rows; ++i) {
        const auto [low, high] = std::ranges::minmax(weights.row(i));
        scales.push_back(usable_scale(std::max(-low, high) / largest_code(type), float_type));
        for (const float x : weights.row(i)) {
            if (is_whole)
                *next++ = static_cast<char>(std::lrint(x / scales.back()));
            else
                write_real(type, next++, x / scales.back());
        }
    }
    return {codes, argument::from_values(shape{float_type, {weights.rows, 1}}, scales)};
}

weight_codes codes_by_group(const weight_matrix& weights, std::size_t group, element_type scale_type) {
    constexpr float highest = 15;
    const argument codes{shape{uint4_type, {weights.rows, weights.depth}}};
    std::vector<float> scales;
    std::vector<float> zeros;
    char* next = codes.data();
    for (std::size_t i = 0; i < weights.rows; ++i) {
        for (std::size_t first = 0; first < weights.depth; first += group) {
            const std::span<const float> members =
                weights.row(i).subspan(first, std::min(group, weights.depth - first));
            const auto [least, most] = std::ranges::minmax(members);
            const double low = std::min(least, 0.0F);
            const float scale = usable_scale((std::max(most, 0.0F) - low) / highest, scale_type);
            const float zero = std::nearbyint(static_cast<float>(-low) / scale);
            for (const float x : members)
                *next++ = static_cast<char>(std::clamp(std::nearbyint(x / scale) + zero, 0.0F, highest));
            scales.push_back(scale);
            zeros.push_back(zero);
        }
    }
    const shape grid{scale_type, {weights.rows, scales.size() / weights.rows}};
    return {codes, argument::from_values(grid, scales), argument::from_values(grid.with_type(uint4_type), zeros)};
}

} // namespace ingot::quantizing
