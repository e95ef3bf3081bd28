#pragma once

#include "targets/fused/attention.hpp"
#include "targets/fused/backend.hpp"
#include "targets/gpu/chip.hpp"

namespace ingot::gpu {

/// The kernels for many rows on a chip with warp groups. None if the chip has none, or bulk copies cannot bring the
/// keys and values.
std::vector<fused::kernel_plan> plan_group_attention(const chip& target, const fused::fused_kernel& source);

} // namespace ingot::gpu
