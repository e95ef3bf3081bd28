#pragma once

#include "targets/kernel/toolchain/foreign_types.hpp"

#include <memory>
#include <string>

namespace ingot::kernel {

std::string mlir_text(mlir::Operation* module);

/// Lowers the module in place to the LLVM dialect, and translates that.
std::unique_ptr<llvm::Module> translate(mlir::Operation* module, llvm::LLVMContext& context);

} // namespace ingot::kernel
