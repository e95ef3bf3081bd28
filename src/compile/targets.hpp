#pragma once

#include "targets/codegen/backend.hpp"

namespace ingot {

/// The kernel generators of any target but `ref`.
std::unique_ptr<codegen::backend> backend_for(const target& t, const compile_options& options = {});

/// See `runtime::host_program::host_features`.
std::vector<std::string> host_features_of(const target& t);

} // namespace ingot
