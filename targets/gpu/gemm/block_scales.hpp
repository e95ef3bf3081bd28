#pragma once

#include "targets/gpu/gemm/problem.hpp"
#include "targets/gpu/tile/tile.hpp"

namespace ingot::gpu {

/// How many neighbouring columns of a tile are known to have the same scales; 0 if the product has none.
int columns_per_scale(const gemm_problem& problem, int columns);

/// What a lane multiplies its accumulators by, for each block of a `scaled_dot`'s K. Those that share a scale share its
/// load, so with blocks of 128 columns a lane loads one for each of its rows, and one more.
class block_scales {
public:
    /// The accumulators have the cores side by side, and the lane's first is at `corner` of a tile of `columns`.
    block_scales(const block& here, std::span<const instruction_ref> cores, const tile_layout& accumulators,
                 const output_window& window, int columns, const coordinates& corner);

    /// Past the last block, it repeats that one.
    kernel::values load(const expr& k) const;
    tile factors(const kernel::values& loaded) const;

private:
    /// The scales of one row or column of blocks.
    struct line {
        instruction_ref scales = nullptr;
        bool is_right = false;
        expr index;

        friend bool operator==(const line&, const line&) = default;
    };

    const block* here_;
    tile_layout layout_;
    tensor_index batch_;
    std::vector<line> lines_;
    /// For each accumulator, the numbers of its two lines.
    std::vector<std::pair<std::size_t, std::size_t>> pairs_;
};

} // namespace ingot::gpu
