#pragma once

#include "targets/gpu/arch/chip.hpp"

namespace ingot::hip {

/// The chips that have a description of their own.
std::vector<std::string> chip_names();

/// Also takes their siblings, such as `gfx1101`, and target ids such as `gfx942:xnack-`. An error lists what exists.
gpu::chip describe_chip(std::string_view name);

} // namespace ingot::hip
