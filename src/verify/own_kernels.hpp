#pragma once

#include <ingot/instruction.hpp>

#include <functional>

namespace ingot::verification {

/// Stands for a user's own kernel where all floats are doubles. It evaluates the op in the op's own types, and moves
/// each float of the results by its legal error times what `random_factor` gives.
operation own_kernel_with_errors(instruction_ref ins, std::function<double()> random_factor);

} // namespace ingot::verification
