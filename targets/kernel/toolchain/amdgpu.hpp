#pragma once

#include "targets/kernel/toolchain/builder.hpp"

/// What LLVM's back end for AMD has to be told about a kernel.
namespace ingot::kernel {

/// Before the optimiser: its calling convention, its registers, and what its barriers order.
void mark_amdgpu_kernel(llvm::Function& kernel, const machine& target, int threads);

/// A kernel waits for its loads straight to LDS by itself. Unless it is told that they overlap no other access, LLVM
/// would wait for them again before each one, and nothing would run while they are in flight.
void separate_loads_to_lds(llvm::Function& kernel);

} // namespace ingot::kernel
