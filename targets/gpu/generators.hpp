#pragma once

#include "targets/fused/backend.hpp"
#include "targets/gpu/chip.hpp"

/// One generator for each family. The plans refer to `target`, which must outlive them.
namespace ingot::gpu {

std::vector<fused::kernel_plan> plan_map(const chip& target);
std::vector<fused::kernel_plan> plan_reduce(const chip& target, const fused::fused_kernel& source, bool general);
std::vector<fused::kernel_plan> plan_contract(const chip& target, const fused::fused_kernel& source, bool general);

void generate_strided_copy(const chip& target, kernel::function& f);

} // namespace ingot::gpu
