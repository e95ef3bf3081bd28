#pragma once

#include "targets/codegen/backend.hpp"
#include "targets/gpu/arch/chip.hpp"

namespace ingot::gpu {

/// For a kernel of the family `scan`, `sort` or `scatter`. The plans refer to `target`, which must outlive them.
std::vector<codegen::kernel_plan> plan_ordering(const chip& target, const codegen::fused_kernel& source);

/// For a `suppress_boxes`. Gives the number of blocks.
expr generate_suppression(const chip& target, codegen::emitter& e);

} // namespace ingot::gpu
