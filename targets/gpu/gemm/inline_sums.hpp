#pragma once

#include "targets/gpu/tile/tile.hpp"

namespace ingot::gpu {

/// Has the block's threads compute each `inline_sum` of the kernel together. All of them must get here.
void supply_inline_sums(const block& here);

} // namespace ingot::gpu
