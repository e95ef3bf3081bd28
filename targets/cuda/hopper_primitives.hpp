#pragma once

#include "targets/gpu/arch/chip.hpp"

namespace ingot::cuda {

std::shared_ptr<const gpu::tma_primitives> make_tma();
std::shared_ptr<const gpu::wgmma_primitives> make_wgmma();

} // namespace ingot::cuda
