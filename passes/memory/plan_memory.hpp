#pragma once

#include <ingot/module.hpp>

namespace ingot {

/// Gives a slot of scratch memory to each buffer's owner (see `buffer_map`) that is not an input or an output of the
/// fused module `m`. Buffers that share a slot are never live together, nor used by one kernel. Slots count from 0.
///
/// With `for_branches`, kernels that could run side by side share no slot either, as far as that costs little memory.
std::unordered_map<instruction_ref, std::size_t> plan_memory(const module& m, bool for_branches = false);

} // namespace ingot
