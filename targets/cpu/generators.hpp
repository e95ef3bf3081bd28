#pragma once

#include "targets/fused/backend.hpp"

/// The kernel families of the host. Each generator gives the number of blocks.
namespace ingot::cpu {

expr generate_map(fused::emitter& e);
std::vector<fused::kernel_plan> plan_reduce(const fused::fused_kernel& source, const kernel::machine& machine);

expr generate_contract(fused::emitter& e);
/// True for a product whose tiles would be nearly empty: a batch of very narrow matrices, or one with no K.
bool is_thin_contract(const fused::fused_kernel& source);
/// Walks the result as a map does, with a loop over K for each vector.
expr generate_thin_contract(fused::emitter& e);
/// When it suits: the product has a row or two, and its weights are computed from codes that lie along K.
expr decoding_contract_guard(const fused::fused_kernel& source, const kernel::machine& machine);
/// Sums each element of the result with the lanes along K.
expr generate_decoding_contract(fused::emitter& e);

std::vector<fused::kernel_plan> plan_attention(const fused::fused_kernel& source, const kernel::machine& machine);

/// Has the blocks of `generate` also fill the holes of the kernel's pads.
expr generate_with_holes(fused::emitter& e, const std::function<expr(fused::emitter&)>& generate);

} // namespace ingot::cpu
