#pragma once

#include "targets/gpu/arch/chip.hpp"

namespace ingot::sim {

/// The chips of both vendors that have a description of their own.
std::vector<std::string> chip_names();

/// An NVIDIA or AMD chip, whose kernels are compiled for the device family `sim`.
gpu::chip describe_chip(std::string_view name);

} // namespace ingot::sim
