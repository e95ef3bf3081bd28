#pragma once

// These let a header speak of LLVM's and MLIR's types without the cost of including them.
// NOLINTBEGIN(readability-identifier-naming)
namespace llvm {
class Argument;
class Function;
class LLVMContext;
class Module;
} // namespace llvm

namespace mlir {
class MLIRContext;
class Operation;
} // namespace mlir
// NOLINTEND(readability-identifier-naming)
