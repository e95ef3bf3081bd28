#pragma once

#include "targets/fused/backend.hpp"
#include "targets/gpu/arch/chip.hpp"

namespace ingot::gpu {

/// For a kernel of the family `scan`, `sort` or `scatter`. The plans refer to `target`, which must outlive them.
std::vector<fused::kernel_plan> plan_ordering(const chip& target, const fused::fused_kernel& source);

} // namespace ingot::gpu
