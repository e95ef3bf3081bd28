#pragma once

#include "targets/gpu/arch/chip.hpp"

namespace ingot::cuda {

/// The chips that have a description of their own.
std::vector<std::string> chip_names();

/// Also takes their siblings and successors, such as `sm_72`, `sm_90` or `sm_121`. An error lists what exists.
gpu::chip describe_chip(std::string_view name);

} // namespace ingot::cuda
