#pragma once

#include "targets/gpu/arch/chip.hpp"

namespace ingot::cuda {

/// With `names_own_memory`, a load that is no multicast takes an address in the block's own shared memory, and not one
/// in the cluster's. That needs PTX 8.6.
std::shared_ptr<const gpu::tma_primitives> make_tma(bool names_own_memory);
std::shared_ptr<const gpu::wgmma_primitives> make_wgmma();

} // namespace ingot::cuda
