#pragma once

#include "targets/codegen/accesses.hpp"
#include "targets/gpu/map/flat_walk.hpp"

namespace ingot::gpu {

/// A vector whose elements are gathered has a warp's load touch many lines of the cache. Where a walk would do that,
/// this narrows its lanes, and repeats it along the axis that lets a thread share its lookups or its lines.
/// `reads_at` takes an index under the walk's dimensions.
void suit_gathers(flat_walk& walk, const std::function<codegen::accesses(const tensor_index&)>& reads_at);

} // namespace ingot::gpu
