#pragma once

#include "targets/gpu/block.hpp"

namespace ingot::gpu {

/// Elements that a range of blocks takes as one list. Neighbouring threads take neighbouring vectors, and the first
/// block also takes the elements that fill no vector.
struct flat_walk {
    /// From outermost to innermost.
    std::vector<expr> dims;
    int lanes = 1;
    /// The vectors of each thread.
    int repeats = 1;
    /// If set, those are neighbours along this axis, and so share all that depends only on the others. The lanes must
    /// then divide the last dimension.
    std::optional<std::size_t> repeated_axis;
    /// If set, it is called for all of a thread's vectors before any is stored, so that their loads overlap.
    std::function<void(const tensor_index&)> compute;
    std::function<void(const tensor_index&)> store;
};

/// Gives each walk a range of blocks, from `first_block` on, and gives the grid's number of blocks. The function's
/// number of threads must have been set.
expr generate_walks(const chip& target, codegen::emitter& body, const expr& first_block,
                    const std::vector<flat_walk>& walks);

} // namespace ingot::gpu
