#pragma once

#include "targets/codegen/backend.hpp"

/// The kernel families of the host. Each generator gives the number of blocks.
namespace ingot::cpu {

expr generate_map(codegen::emitter& e);
std::vector<codegen::kernel_plan> plan_reduce(const codegen::fused_kernel& source, const kernel::machine& machine);

/// With AMX, few rows get a plan of their own.
std::vector<codegen::kernel_plan> plan_contract(const codegen::fused_kernel& source, const kernel::machine& machine);
/// True for a product whose tiles would be nearly empty: a batch of very narrow matrices or of single rows, or one with
/// no K.
bool is_thin_contract(const codegen::fused_kernel& source);
/// Walks the result as a map does, with a loop over K for each vector.
expr generate_thin_contract(codegen::emitter& e);
/// Plans for a few rows, if the product's weights are computed from codes that it can load as vectors.
std::vector<codegen::kernel_plan> plan_decoding_contract(const codegen::fused_kernel& source,
                                                         const kernel::machine& machine);

std::vector<codegen::kernel_plan> plan_attention(const codegen::fused_kernel& source, const kernel::machine& machine);

/// Has the blocks of `generate` also fill the holes of the kernel's pads.
expr generate_with_holes(codegen::emitter& e, const std::function<expr(codegen::emitter&)>& generate);

} // namespace ingot::cpu
