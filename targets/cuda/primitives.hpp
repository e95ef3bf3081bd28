#pragma once

#include "targets/gpu/arch/chip.hpp"

namespace ingot::cuda {

/// The hardware's operations as NVVM intrinsics.
/// `capability` is 90 for sm_90a.
std::shared_ptr<const gpu::primitives> make_primitives(int capability);

} // namespace ingot::cuda
