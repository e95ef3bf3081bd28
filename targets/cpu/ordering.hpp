#pragma once

#include "targets/codegen/backend.hpp"

/// The kernels of the families `scan`, `sort` and `scatter`. Each generator gives the number of blocks.
namespace ingot::cpu {

std::vector<codegen::kernel_plan> plan_ordering(const codegen::fused_kernel& source);

/// For `topk_indices`.
std::vector<codegen::kernel_plan> plan_sort(const codegen::fused_kernel& source);
expr generate_scatter(codegen::emitter& e);
expr generate_true_positions(codegen::emitter& e);
expr generate_suppression(codegen::emitter& e);

} // namespace ingot::cpu
