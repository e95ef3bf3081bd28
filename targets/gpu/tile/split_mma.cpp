#include "targets/gpu/tile/split_mma.hpp"

#include <algorithm>
#include <cmath>

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;
using parts = std::array<value, 2>;

constexpr int last_kept_bit = 1 << 13;
/// The most that no low part overflows by.
constexpr double low_scale = 1 << 10;

value truncated(const value& bits) { return bitcast(bits & -last_kept_bit, float_type); }

/// The high part is finite if `x` is, and the low part is scaled.
parts guarded_parts(const value& x) {
    constexpr double rounds_to_infinity = 0x1.ffep127;
    const value bits = bitcast(x, int32_type);
    const value high = truncated(select(abs(x) < rounds_to_infinity, bits + (last_kept_bit / 2), bits));
    return {high, (x - high) * low_scale};
}

std::vector<parts> split(const tile& x, parts (*parts_of)(const value&)) {
    std::vector<parts> all;
    std::ranges::transform(x.in_fragments().parts(), std::back_inserter(all), parts_of);
    return all;
}

value product(const block& here, const matrix_unit& unit, const value& a, const value& b, const value& c) {
    return here.hardware().multiply_accumulate(*unit.instruction, unit.is_swapped ? b : a, unit.is_swapped ? a : b, c);
}

value cross_terms(const block& here, const matrix_unit& unit, const parts& a, const parts& b, const value& c) {
    return product(here, unit, a[0], b[1], product(here, unit, a[1], b[0], c));
}

} // namespace

parts scaled_parts(const value& x) {
    const value scaled = x * split_scale;
    const value high = truncated(bitcast(scaled, int32_type) + (last_kept_bit / 2));
    return {high, scaled - high};
}

tile scaled_split_mma(const block& here, const matrix_unit& unit, const tile& a, const tile& b, const tile& c) {
    const value zero = here.code().zero(float_type, unit.c.elements());
    const std::vector<parts> right = split(b, scaled_parts);
    values sums = c.in_fragments().parts();
    auto sum = sums.begin();
    // The small terms come first, while the sum is small too.
    for (const parts& row : split(a, scaled_parts))
        for (const parts& column : right) {
            *sum = *sum + product(here, unit, row[0], column[0], cross_terms(here, unit, row, column, zero));
            ++sum;
        }
    return {c.layout(), sums};
}

tile split_mma(const block& here, const matrix_unit& unit, const mma_operand& a, const mma_operand& b, const tile& c) {
    constexpr int most_steps = 4;
    const value zero = here.code().zero(float_type, unit.c.elements());
    const auto [down, across] = c.layout().count();
    const int depth = depth_of(unit, a);
    values sums = c.in_fragments().parts();
    for (int first = 0; first < depth; first += most_steps) {
        const int steps = std::min(most_steps, depth - first);
        const std::vector<parts> left =
            split(fragments_of(here, unit, a, true, {0, first}, {down, steps}), guarded_parts);
        for (int j = 0; j < across; ++j) {
            const std::vector<parts> right =
                split(fragments_of(here, unit, b, false, {j, first}, {1, steps}), guarded_parts);
            for (int i = 0; i < down; ++i) {
                value small = zero;
                value large = zero;
                for (int step = 0; step < steps; ++step) {
                    const parts& row = left[(i * steps) + step];
                    small = cross_terms(here, unit, row, right[step], small);
                    large = product(here, unit, row[0], right[step][0], large);
                }
                // Where the small terms are not finite, the large ones decide alone.
                value& sum = sums[(i * across) + j];
                sum = sum + fma(select(abs(small) < HUGE_VAL, small, 0), 1 / low_scale, large);
            }
        }
    }
    return {c.layout(), sums};
}

} // namespace ingot::gpu
