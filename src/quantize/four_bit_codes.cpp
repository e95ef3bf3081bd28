// The rows of a strip lie side by side here, so that every loop is over them, and becomes vector code.
#include "src/quantize/four_bit_codes.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace ingot::quantizing {
namespace {

constexpr std::size_t lanes = stored_weights::strip_rows;
constexpr float highest = 15;

/// One number for each row of a strip.
using column = std::array<float, lanes>;

float code_for(float steps, float zero) { return nearest_whole(std::min(std::max(steps + zero, 0.0F), highest)); }

/// The values that a group's codes stand for.
struct grid {
    column scale{};
    column zero{};

    column codes_for(const column& x) const {
        column codes{};
        for (std::size_t i = 0; i < lanes; ++i)
            codes[i] = code_for(x[i] / scale[i], zero[i]);
        return codes;
    }
};

/// Of those that `type` has as normal or subnormal numbers, and float32 as normal ones.
float least_scale(element_type type) {
    const float_format& format = format_of(type);
    return std::max(std::ldexp(1.0F, 1 - format.bias - format.mantissa_bits), std::numeric_limits<float>::min());
}

/// Rounds the group to grids of several widths. For each one's codes, least squares give the best scale, and how much
/// of the weights that explains.
grid best_grid(std::span<const column> group, std::span<const float> importance, element_type scale_type) {
    column low{};
    column high{};
    for (const column& x : group) {
        for (std::size_t i = 0; i < lanes; ++i) {
            low[i] = std::min(low[i], x[i]);
            high[i] = std::max(high[i], x[i]);
        }
    }
    // In units of the step that spans all, no sum can overflow.
    const float least = least_scale(scale_type);
    column unit{};
    for (std::size_t i = 0; i < lanes; ++i)
        unit[i] = std::max(high[i] / highest - low[i] / highest, least);

    // Plain least squares clip the largest weights, which a model needs most.
    constexpr float favour_large = 0.1F;
    grid best{.scale = unit};
    column most_explained{};
    for (const float width : {1.0F, 1.06F, 1.03F, 0.97F, 0.94F, 0.91F, 0.87F, 0.82F}) {
        column per_step{};
        column zero{};
        for (std::size_t i = 0; i < lanes; ++i) {
            per_step[i] = 1 / (unit[i] * width);
            zero[i] = code_for(-(low[i] + high[i]) / 2 * per_step[i], highest / 2);
        }
        column products{};
        column squares{};
        for (std::size_t k = 0; k < group.size(); ++k) {
            for (std::size_t i = 0; i < lanes; ++i) {
                const float steps = group[k][i] * per_step[i];
                const float rounded = code_for(steps, zero[i]) - zero[i];
                const float size = group[k][i] / unit[i];
                const float weight = importance[k] * (1 + favour_large * size * size);
                products[i] += weight * rounded * steps;
                squares[i] += weight * rounded * rounded;
            }
        }
        for (std::size_t i = 0; i < lanes; ++i) {
            const float scale = width * products[i] / std::max(squares[i], std::numeric_limits<float>::min());
            if (const float explained = scale * width * products[i]; explained > most_explained[i]) {
                most_explained[i] = explained;
                best.scale[i] = scale * unit[i];
                best.zero[i] = zero[i];
            }
        }
    }
    for (float& scale : best.scale)
        scale = static_cast<float>(round_to(scale_type, std::max(scale, least)));
    return best;
}

/// Replaces a block's weights with their codes.
void round_with_feedback(std::span<column> weights, const std::vector<grid>& grids, std::size_t group,
                         const rounding_plan::block& block) {
    std::vector<column> errors;
    errors.reserve(block.order.size());
    const float* factor = block.feedback.data();
    for (const std::size_t k : block.order) {
        column wanted = weights[k];
        for (const column& earlier : errors) {
            const float share = *factor++;
            for (std::size_t i = 0; i < lanes; ++i)
                wanted[i] += share * earlier[i];
        }
        const grid& own = grids[k / group];
        column& error = errors.emplace_back(weights[k]);
        weights[k] = own.codes_for(wanted);
        for (std::size_t i = 0; i < lanes; ++i)
            error[i] -= (weights[k][i] - own.zero[i]) * own.scale[i];
    }
}

} // namespace

weight_codes codes_by_group(const stored_weights& weights, std::size_t group, element_type scale_type,
                            const rounding_plan& plan) {
    const std::size_t depth = weights.depth();
    const std::size_t groups = (depth + group - 1) / group;
    const std::size_t row_bytes = (depth + 1) / 2;
    const shape by_group{scale_type, {weights.rows(), groups}};
    const weight_codes made{argument{shape{uint8_type, {weights.rows(), row_bytes}}}, argument{by_group},
                            argument{by_group.with_type(uint4_type)}};
    weights.for_each_strip([&](std::size_t first, std::span<const float> values) {
        const std::size_t count = values.size() / depth;
        std::vector<column> strip(2 * row_bytes);
        for (std::size_t k = 0; k < depth; ++k)
            for (std::size_t i = 0; i < count; ++i)
                strip[k][i] = values[i * depth + k];

        std::vector<grid> grids;
        for (std::size_t k = 0; k < depth; k += group)
            grids.push_back(best_grid(std::span{strip}.subspan(k, std::min(group, depth - k)),
                                      std::span{plan.importance}.subspan(k), scale_type));
        for (const rounding_plan::block& block : plan.blocks)
            round_with_feedback(strip, grids, group, block);
        for (std::size_t k = 0; k < depth && plan.blocks.empty(); ++k)
            strip[k] = grids[k / group].codes_for(strip[k]);

        for (std::size_t i = 0; i < count; ++i) {
            char* bytes = made.codes.data() + (first + i) * row_bytes;
            for (std::size_t k = 0; k < row_bytes; ++k)
                bytes[k] = static_cast<char>(static_cast<int>(strip[2 * k][i] + 16 * strip[2 * k + 1][i]));
            std::size_t place = (first + i) * groups;
            for (const grid& each : grids) {
                write_real(scale_type, made.scales.data() + place * size_of(scale_type), each.scale[i]);
                made.zeros.data()[place++] = static_cast<char>(each.zero[i]);
            }
        }
    });
    return made;
}

} // namespace ingot::quantizing
