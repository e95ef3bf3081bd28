#pragma once

#include "targets/kernel/toolchain/foreign_types.hpp"

#include <vector>

/// What `overlap_launches` does to a kernel's LLVM IR.
namespace ingot::kernel {

void mark_as_overlapping(llvm::Function& kernel, const std::vector<bool>& is_constant);
bool is_marked_constant(const llvm::Argument& parameter);

/// Adds the signal and the waits to a marked kernel. It comes after the optimiser, which might move loads past them.
void place_waits(llvm::Function& kernel);

} // namespace ingot::kernel
