#pragma once

#include "targets/sim/block.hpp"

#include <map>

namespace ingot::sim {

/// The emulations of `mma.sync`, MFMA and WMMA, by the names of their intrinsics.
std::map<std::string, intrinsic> matrix_instructions();

} // namespace ingot::sim
