#pragma once

#include "targets/fused/backend.hpp"
#include "targets/gpu/chip.hpp"

namespace ingot::gpu {

std::unique_ptr<fused::backend> make_backend(chip description, const compile_options& options = {});

} // namespace ingot::gpu
