#pragma once

#include "src/quantize/gptq.hpp"
#include "src/quantize/weight_codes.hpp"

// In W4A8, a few large channels would take all of a row's int8 range. They are divided by a factor that their weights
// are multiplied by, as in SmoothQuant. All others stay, so that the groups' grids mostly do.
namespace ingot::quantizing {

/// Gives each channel's factor, and changes the moments to those of the divided activation. None if all would be 1.
std::vector<double> shrink_outliers(second_moments& moments);

stored_weights scaled_by_depth(const stored_weights& weights, const std::vector<double>& factors);

} // namespace ingot::quantizing
