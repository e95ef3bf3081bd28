#pragma once

#include "targets/codegen/backend.hpp"
#include "targets/gpu/arch/chip.hpp"

namespace ingot::gpu {

/// `device` is the GPU on which it tunes.
std::unique_ptr<codegen::backend> make_backend(chip description, const compile_options& options = {}, int device = 0);

} // namespace ingot::gpu
