#pragma once

#include <ingot/builder.hpp>

namespace ingot::passes {

/// The elements of the result that a block of such a kernel takes.
inline constexpr std::int64_t row_scatter_tile = 4096;
/// True for a `scatter_along` that replaces elements along its last axis, and whose atomics can stay in shared memory.
bool scatters_within_blocks(instruction_ref ins);

/// What replaces a `scatter_along` whose result can be found by atomics on integers: one that replaces, takes an
/// extreme, or adds integers. Null for any other.
instruction_ref scatter_by_atomics(builder& b, instruction_ref scatter);

} // namespace ingot::passes
