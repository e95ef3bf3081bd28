#pragma once

#include "targets/fused/backend.hpp"
#include "targets/gpu/arch/chip.hpp"

namespace ingot::gpu {

/// `device` is the GPU on which it tunes.
std::unique_ptr<fused::backend> make_backend(chip description, const compile_options& options = {}, int device = 0);

} // namespace ingot::gpu
