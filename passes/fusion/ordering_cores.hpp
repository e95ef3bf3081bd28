#pragma once

#include "passes/analysis/kernel_domain.hpp"

namespace ingot {

/// The family of which `ins` is the core, if it is one of the ops of `src/ops/ordering/ordering.hpp`. The domain of
/// such a kernel is the elements of the core's result.
std::optional<kernel_family> ordering_family(instruction_ref ins);

/// True for the cores that work in their result's buffer, so that nothing can be placed after them.
bool sorts_in_place(instruction_ref ins);

} // namespace ingot
