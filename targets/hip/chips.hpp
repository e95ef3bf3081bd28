#pragma once

#include "targets/gpu/arch/chip.hpp"

namespace ingot::hip {

/// The chips that have a description of their own.
std::vector<std::string> chip_names();

/// Also takes their siblings, such as `gfx1101` or `gfx1200`. An error lists what exists.
gpu::chip describe_chip(std::string_view name);

} // namespace ingot::hip
