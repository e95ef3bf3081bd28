#pragma once

#include <ingot/element_type.hpp>

#include <array>
#include <ranges>

namespace ingot::gpu {

/// The *interleaved* order of 4-bit codes. Each 32 neighbours along K are four words, and word q has the 8 that lane
/// 4g + q holds of a matrix instruction's left operand. The two weights of a 16-bit pair lie half a word apart.
///
///     nibble of word q    0      1      2       3       4       5       6       7
///     k, for 16 bits      2q     2q+8   2q+16   2q+24   2q+1    2q+9    2q+17   2q+25
///     k, for int8         4q     4q+1   4q+2    4q+3    4q+16   4q+17   4q+18   4q+19
struct code_order {
    static constexpr int depth = 32;
    /// The codes as they are stored: by word, by half of it, and by nibble.
    static constexpr std::array<int, 3> stored{4, 2, 4};

    explicit code_order(element_type weights)
        : axes{size_of(weights) == 1 ? std::array{1, 0, 2} : std::array{2, 0, 1}} {}

    int nibble_of(int k) const {
        constexpr std::array strides{8, 4, 1};
        int nibble = 0;
        for (const int axis : std::views::reverse(axes)) {
            nibble += k % stored.at(axis) * strides.at(axis);
            k /= stored.at(axis);
        }
        return nibble;
    }

    /// The transpose of `stored` that has the order of k.
    std::array<int, 3> axes;
};

} // namespace ingot::gpu
