#pragma once

#include <ingot/kernel.hpp>

#include <ingot/instruction.hpp>

namespace ingot::codegen {

/// The `erf` or `tanh` to which `ins` adds 1, if a GPU has a quick function for both at once; or null.
instruction_ref gate_in(instruction_ref ins, const kernel::machine& target);
/// That sum, from the argument of the `erf` or `tanh`.
kernel::value apply_gate(instruction_ref gate, const kernel::value& x);

} // namespace ingot::codegen
