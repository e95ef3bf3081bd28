#pragma once

#include "src/runtime/program/host_program.hpp"

namespace ingot::runtime {

/// What code that was generated with LLVM's features, such as `+avx2,-avx512f`, needs of a processor: the name of the
/// architecture, then those features whose instructions a kernel may hold.
std::vector<std::string> host_features_for(std::string_view llvm_features);

/// True if the processor has AMX, and Linux lets this process use it.
bool may_use_amx();

/// Throws a `device_error` that names what this processor lacks.
void expect_host_features(const host_program& program);

} // namespace ingot::runtime
