#pragma once

#include "src/runtime/program/call_plan.hpp"

namespace ingot::runtime {

/// For each launch, in rising order, earlier ones that must end before it touches memory. With what those must follow
/// in turn, they are all that write what it uses, or use what it writes.
std::vector<std::vector<std::size_t>> find_dependences(const host_program& program,
                                                       std::span<const planned_launch> launches);

} // namespace ingot::runtime
