#pragma once

#include "targets/codegen/own/own_launch.hpp"

/// An op may have several implementations. A target takes the first of: code for that very device, which for the CPU is
/// a host function; the generator; the decomposition; a host function.
namespace ingot::codegen {

/// True if the op has a kernel that comes before its decomposition.
bool prefers_own_kernel(const kernel::machine& machine, instruction_ref ins);

/// An error if the op has none for the target. `entry` names a generated one.
own_launch build_own_kernel(instruction_ref ins, const std::string& entry, const backend& target,
                            const compile_options& options);

} // namespace ingot::codegen
