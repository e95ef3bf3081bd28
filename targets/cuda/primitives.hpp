#pragma once

#include "targets/gpu/chip.hpp"

namespace ingot::cuda {

/// The hardware's operations as NVVM intrinsics.
std::shared_ptr<const gpu::primitives> make_primitives();

} // namespace ingot::cuda
