#pragma once

#include "targets/fused/kernel_variants.hpp"

namespace ingot::fused {

/// Times builds of one kernel on the machine's device, at these sizes, and gives the seconds of each. Their tensors
/// rotate through more memory than a cache holds. An error says so if the device is not there.
std::vector<double> time_builds(const kernel::machine& target, const fused_kernel& source,
                                const std::vector<built_variant>& builds, const symbol_values& sizes);

} // namespace ingot::fused
