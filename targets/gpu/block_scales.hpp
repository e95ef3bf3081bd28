#pragma once

#include "targets/gpu/tile_schedule.hpp"

namespace ingot::gpu {

/// What one thread multiplies its sums by, for each block of a `scaled_dot`'s depth. Sums that share a scale share its
/// load, so with blocks of 128 columns a thread loads one for each of its rows, and one more.
class block_scales {
public:
    /// Where a sum lies in the tile.
    struct place {
        instruction_ref core = nullptr;
        expr row;
        expr column;
    };

    /// The tile begins at a multiple of its number of columns.
    block_scales(const block& here, const tile_corner& corner, int columns, const std::vector<place>& sums);

    /// Past the last block, it repeats that one.
    kernel::values load(const expr& depth_block) const;
    /// One for each sum.
    kernel::values factors(const kernel::values& loaded) const;

private:
    /// The scales of one row or column of blocks.
    struct line {
        instruction_ref scales = nullptr;
        bool is_right = false;
        expr in_tile;
        expr index;
    };

    const block* here_;
    tensor_index batch_;
    std::vector<line> lines_;
    /// For each sum, the numbers of its two lines.
    std::vector<std::pair<std::size_t, std::size_t>> pairs_;
};

/// How many neighbouring columns of a tile are known to have the same scales; 0 if the product has none.
int columns_per_scale(const contraction& product, int columns);

} // namespace ingot::gpu
