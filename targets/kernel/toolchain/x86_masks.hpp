#pragma once

#include <llvm/IR/Function.h>

namespace ingot::kernel {

/// Makes an optimised kernel's masked loads and stores safe from LLVM's x86 backend, and quick where the processor has
/// no mask registers.
void repair_x86_masks(llvm::Function& kernel, bool has_mask_registers);

} // namespace ingot::kernel
