#pragma once

#include "targets/codegen/backend.hpp"

namespace ingot::codegen {

/// Where the fused module `m`, which became `program`, misses a fast path. It goes by the kernels that there are, so
/// it holds for any list of passes. Nodes with the same reason share an entry.
std::vector<slow_path> find_slow_paths(const module& m, const backend& target, const runtime::host_program& program,
                                       const compile_options& options);

} // namespace ingot::codegen
