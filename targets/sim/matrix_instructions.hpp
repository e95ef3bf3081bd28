#pragma once

#include "targets/sim/block.hpp"

#include <map>

namespace ingot::sim {

/// The emulations of `mma.sync`, MFMA and WMMA, by the names of their intrinsics.
std::map<std::string, intrinsic> matrix_instructions();
/// The same names stand for other formats on gfx942.
std::map<std::string, intrinsic> fp8_matrix_instructions(element_type e4m3, element_type e5m2);

} // namespace ingot::sim
