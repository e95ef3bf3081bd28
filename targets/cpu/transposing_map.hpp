#pragma once

#include "targets/codegen/emitter.hpp"

namespace ingot::cpu {

/// Gives the number of blocks. If tiles would not turn all of the map's accesses into vectors, it emits nothing.
std::optional<expr> generate_transposing_map(codegen::emitter& e);

} // namespace ingot::cpu
