#pragma once

#include <ingot/kernel.hpp>

namespace ingot::kernel {

struct compiled_kernel {
    /// What the runtime loads: PTX, a linked AMD code object, or a host shared object that needs no other library.
    /// Its entry point has the function's name, and the calling convention of `runtime::kernel_binary`.
    std::string code;
    /// The forms on the way, if they were asked for.
    std::string mlir;
    std::string llvm;
    std::string assembly;
};

/// Gives the code that it has for a key, or else what `build` gives. Within one build of Ingot, the key decides the
/// code.
using code_cache = std::function<std::string(const std::string& key, const std::function<std::string()>& build)>;

/// Lowers a finished function, which is of no use afterwards. Any number of threads may call this at once.
/// The cache has no forms, so it is not asked if they are wanted.
compiled_kernel compile(function& f, bool keep_forms = false, const code_cache& cache = {});

/// Leaves out LLVM's straight-line strength reduction, which takes a seventh of the time for long index arithmetic.
void skip_strength_reduction(function& f);

} // namespace ingot::kernel
