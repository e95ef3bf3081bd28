#pragma once

#include "targets/sim/block.hpp"

namespace ingot::sim {

/// The emulation of an intrinsic that converts to or from FP8, or null if it is another. AMD's have the same names on
/// chips whose formats differ.
const intrinsic* find_fp8_instruction(const std::string& name, std::string_view chip);

} // namespace ingot::sim
