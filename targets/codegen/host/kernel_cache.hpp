#pragma once

#include "targets/kernel/compile.hpp"

#include <ingot/target.hpp>

namespace ingot::codegen {

/// For the keys of cached things that the compiler makes: it differs for each build of the compiler and its LLVM.
const std::string& compiler_identity();

/// The kernel cache on disk, or none if the options say so.
kernel::code_cache kernel_cache(const compile_options& options);

/// Hands a kernel to `compile_options::emit`, if that is set.
void emit_forms(const compile_options& options, const std::string& entry, const kernel::compiled_kernel& forms);

} // namespace ingot::codegen
