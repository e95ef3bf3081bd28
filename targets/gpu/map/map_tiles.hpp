#pragma once

#include "targets/fused/backend.hpp"
#include "targets/gpu/arch/chip.hpp"

namespace ingot::gpu {

/// A plan that transposes through shared memory, if the map reads a large input across the order of its results.
/// All results must have one layout.
std::optional<fused::kernel_plan> plan_tiled_map(const chip& target, const fused::fused_kernel& source);

} // namespace ingot::gpu
