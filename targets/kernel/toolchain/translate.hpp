#pragma once

#include <memory>
#include <string>

namespace llvm {
class LLVMContext;
class Module;
} // namespace llvm

namespace mlir {
class Operation;
}

namespace ingot::kernel {

std::string mlir_text(mlir::Operation* module);

/// Lowers the module in place to the LLVM dialect, and translates that.
std::unique_ptr<llvm::Module> translate(mlir::Operation* module, llvm::LLVMContext& context);

} // namespace ingot::kernel
