#pragma once

#include "targets/gpu/chip.hpp"

namespace ingot::cuda {

/// For `sm_90a` alone.
std::shared_ptr<const gpu::group_primitives> make_group_primitives();

} // namespace ingot::cuda
