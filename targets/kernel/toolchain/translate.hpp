#pragma once

#include "targets/kernel/toolchain/foreign_types.hpp"
#include <ingot/kernel.hpp>

#include <memory>
#include <string>

namespace ingot::kernel {

/// Loads `nvvm` or `rocdl`, with its translation. Their headers are huge, so their ops are made by name.
void load_vendor_dialect(mlir::MLIRContext& context, architecture arch);

/// Throws MLIR's first complaint if `work` gives false.
void check_with_mlir(mlir::MLIRContext& context, const std::function<bool()>& work);

std::string mlir_text(mlir::Operation* module);

/// Lowers the module in place to the LLVM dialect, and translates that.
std::unique_ptr<llvm::Module> translate(mlir::Operation* module, llvm::LLVMContext& context);

} // namespace ingot::kernel
