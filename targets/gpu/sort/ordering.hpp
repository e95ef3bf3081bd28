#pragma once

#include "targets/codegen/backend.hpp"
#include "targets/gpu/arch/chip.hpp"

namespace ingot::gpu {

/// For a kernel of the family `scan`, `sort` or `scatter`. The plans refer to `target`, which must outlive them.
std::vector<codegen::kernel_plan> plan_ordering(const chip& target, const codegen::fused_kernel& source);

} // namespace ingot::gpu
