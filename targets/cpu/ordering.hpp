#pragma once

#include "targets/fused/emitter.hpp"

namespace ingot::cpu {

/// A kernel of the family `scan`, `sort` or `scatter`. Gives the number of blocks.
expr generate_ordering(fused::emitter& e);

} // namespace ingot::cpu
