#pragma once

#include "src/quantize/layers.hpp"

namespace ingot::quantizing {

/// Finds the residual sums among quantised convolutions, and has each read its shortcut as codes: those that a
/// convolution reads too, or else those of a new group. A shortcut would otherwise be stored in floats as well.
void add_shortcuts(const module& m, std::vector<readers>& groups, const std::vector<std::string>& kept);

} // namespace ingot::quantizing
