#pragma once

#include <ingot/executable.hpp>
#include <ingot/instruction.hpp>

namespace ingot::codegen {

/// What users are told of a fused instruction. Its name is made of its first few ops, and is not yet unique.
kernel_info describe_kernel(instruction_ref kernel);

} // namespace ingot::codegen
