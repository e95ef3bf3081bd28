#pragma once

#include "src/ops/ordering/ordering.hpp"
#include "targets/gpu/block.hpp"

namespace ingot::gpu {

struct scanned {
    /// Of the threads before this one, and of all.
    kernel::value before;
    kernel::value all;
};

/// Scans the scalar `x` over each `threads` neighbours, which is a power of two. The whole block must call it.
scanned scan_threads(const block& here, int threads, op::scan_kind kind, const kernel::value& x,
                     const kernel::value& identity);

} // namespace ingot::gpu
