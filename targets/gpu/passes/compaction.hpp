#pragma once

#include <ingot/builder.hpp>

namespace ingot::passes {

/// What replaces a `true_positions` of a long list: the count of each chunk, their running sum, and a kernel in which
/// each block writes the positions of its chunk.
instruction_ref positions_by_compaction(builder& b, instruction_ref positions);

} // namespace ingot::passes
