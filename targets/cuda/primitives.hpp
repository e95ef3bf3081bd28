#pragma once

#include "targets/gpu/arch/chip.hpp"

namespace ingot::cuda {

/// The hardware's operations as NVVM intrinsics.
/// `capability` is 90 for sm_90a.
std::shared_ptr<const gpu::primitives> make_primitives(int capability);

const char* ptx_name(element_type type);
/// What `nvvm.ldmatrix` and `nvvm.stmatrix` have in common.
std::string matrix_move_attributes(bool transposed);

} // namespace ingot::cuda
