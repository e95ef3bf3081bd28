#pragma once

#include "targets/codegen/emitter.hpp"

namespace ingot::cpu {

/// A kernel of the family `scan`, `sort` or `scatter`. Gives the number of blocks.
expr generate_ordering(codegen::emitter& e);

} // namespace ingot::cpu
