#pragma once

#include "targets/gpu/block_scales.hpp"
#include "targets/gpu/operand_pipe.hpp"

namespace ingot::gpu {

/// The chip's matrix instruction for the product's type, or null.
const matrix_instruction* find_matrix_instruction(const chip& target, const contraction& product);

/// The smallest product that a warp does at once: the chip's matrix instruction, or else one made of plain
/// multiply-adds in which each lane has 4x4 sums. Both are described by their fragment layouts, and so share all the
/// code around them.
matrix_instruction warp_unit(const chip& target, const contraction& product);

/// One warp's share of a block's tile, in registers.
class warp_product {
public:
    warp_product(const block& here, const contraction& product, const tiling& tile);

    /// How many times a stage is multiplied.
    int steps() const { return tile_.k / tile_.warps_k / unit_.k; }
    kernel::values zero_sums() const;

    /// The fragments of both operands for one step of a stage.
    kernel::values load(const operand_pipe& left, const operand_pipe& right, const expr& stage, int step) const;
    kernel::values multiply(const kernel::values& fragments, kernel::values sums) const;
    /// For a `scaled_dot`: the scales of this thread's sums, and `totals + sums * factors`.
    block_scales scales_for(instruction_ref core, const tile_corner& corner) const;
    kernel::values add_scaled(kernel::values totals, const kernel::values& sums, const kernel::values& factors) const;
    /// Writes the sums to a `sum_matrix`.
    void store(const kernel::values& sums, const kernel::buffer& to) const;

private:
    /// Loads `count` fragments, each `rows` further on than the last, of which the first is at `origin` in the ring.
    kernel::values load_fragments(const operand_pipe& from, const fragment_layout& layout, int rows, int count,
                                  const expr& origin) const;

    const block* here_;
    tiling tile_;
    matrix_instruction unit_;
    bool has_instruction_;
    element_type sum_type_;
    int units_m_;
    int units_n_;
    expr lane_;
    /// Where the warp's share begins in the tile.
    expr first_m_;
    expr first_n_;
    expr warp_k_;
};

} // namespace ingot::gpu
