#pragma once

#include "targets/kernel/compile.hpp"

#include <ingot/target.hpp>

namespace ingot::codegen {

/// For the keys of cached things that the compiler makes: it differs for each build of the compiler and its LLVM.
const std::string& compiler_identity();

/// The kernel cache on disk, or none if the options say so.
kernel::code_cache kernel_cache(const compile_options& options);

} // namespace ingot::codegen
