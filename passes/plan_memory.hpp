#pragma once

#include <ingot/module.hpp>

namespace ingot {

/// Gives a slot of scratch memory to each kernel's result that is not an output of the fused module `m`. Results that
/// share a slot are never live together, and none shares one with an input of its own kernel. Slots count from 0.
std::unordered_map<instruction_ref, std::size_t> plan_memory(const module& m);

} // namespace ingot
