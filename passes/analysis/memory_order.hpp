#pragma once

#include <ingot/module.hpp>

namespace ingot {

struct innermost_axis {
    std::size_t axis = 0;
    /// True if a product, a convolution or a reduction lies on the way from what decides it.
    bool follows_core = false;
};

/// The dimension along which the elements of `ins` will be neighbours once `choose_layouts` has run, if that is plain
/// to see. It is an estimate for the passes before fusion, and decides only speed.
std::optional<innermost_axis> estimate_innermost_axis(instruction_ref ins);

/// True if that is its last dimension, as in a channels-first image.
bool lies_in_lines(instruction_ref image);

/// The permutation that moves one axis behind all others.
std::vector<std::int64_t> with_axis_last(std::size_t axis, std::size_t rank);

/// The last dimension that is not 1.
std::optional<std::size_t> last_long_axis(instruction_ref ins);

} // namespace ingot
