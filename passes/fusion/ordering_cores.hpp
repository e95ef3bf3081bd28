#pragma once

#include "passes/analysis/kernel_domain.hpp"

namespace ingot {

/// The family of which `ins` is the core, if it is a primitive that scans, sorts, scatters or chooses. The domain of
/// such a kernel is the elements of the core's result.
std::optional<kernel_family> ordering_family(instruction_ref ins);

/// True for the cores that work in their result's buffer, so that nothing can be placed after them.
bool works_in_result(instruction_ref ins);

/// True for such a core that needs each element of its inputs once.
bool reads_once(instruction_ref ins);

} // namespace ingot
