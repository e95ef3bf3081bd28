#pragma once

#include <ingot/executable.hpp>
#include <ingot/instruction.hpp>

namespace ingot::codegen {

/// What users are told of a fused instruction. Its name is made of its first few ops, and is not yet unique.
kernel_info describe_kernel(instruction_ref kernel);

/// The op, the node and the bytes of an op that brings its kernel.
kernel_info describe_own_kernel(instruction_ref kernel);

} // namespace ingot::codegen
