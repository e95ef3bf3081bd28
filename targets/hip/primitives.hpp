#pragma once

#include "targets/gpu/arch/chip.hpp"

namespace ingot::hip {

/// The hardware's operations as AMDGPU intrinsics. Waves of 64 multiply matrices with MFMA, waves of 32 with WMMA.
std::shared_ptr<const gpu::primitives> make_primitives(const gpu::chip& described);

} // namespace ingot::hip
