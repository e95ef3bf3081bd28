#pragma once

#include "targets/sim/block.hpp"

namespace ingot::sim {

/// The emulation of an LLVM intrinsic, by its full name. An error if there is none.
const intrinsic& find_intrinsic(const std::string& name);

} // namespace ingot::sim
