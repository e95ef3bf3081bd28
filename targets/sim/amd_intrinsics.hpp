#pragma once

#include "targets/sim/block.hpp"

#include <map>

namespace ingot::sim {

/// AMD's exchanges between lanes and its buffer loads, by their names in LLVM.
std::map<std::string, intrinsic> amd_intrinsics();

} // namespace ingot::sim
