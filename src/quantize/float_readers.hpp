#pragma once

#include "src/quantize/layers.hpp"

namespace ingot::quantizing {

/// Finds the residual sums and the depthwise convolutions among quantised convolutions. They compute in floats, but
/// each is to read its shortcut or its image as codes: those that a convolution reads too, or else those of a new
/// group.
void add_float_readers(const module& m, std::vector<readers>& groups, const std::vector<std::string>& kept);

} // namespace ingot::quantizing
