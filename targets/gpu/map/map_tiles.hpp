#pragma once

#include "targets/codegen/backend.hpp"
#include "targets/gpu/arch/chip.hpp"

namespace ingot::gpu {

/// A plan that transposes through shared memory, if the map reads a large input across the order of its results.
/// All results must have one layout.
std::optional<codegen::kernel_plan> plan_tiled_map(const chip& target, const codegen::fused_kernel& source);

} // namespace ingot::gpu
