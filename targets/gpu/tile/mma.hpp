#pragma once

#include "targets/gpu/tile/tile.hpp"

#include <variant>

/// Products of tiles: `c[m, n] += sum over k of a[m, k] * b[n, k]`.
namespace ingot::gpu {

/// The chip's instruction for operands of this type, or null.
const matrix_instruction* find_matrix_instruction(const chip& target, element_type operand);

/// The smallest product that a warp does at once: a matrix instruction, or multiply-adds that are described as one.
struct matrix_unit : matrix_instruction {
    static matrix_unit of(const matrix_instruction& instruction) { return {instruction, &instruction}; }
    /// Each lane has 4x4 accumulators, and loads whole vectors of operands that lie this way.
    static matrix_unit of_fmas(const chip& target, element_type operand, bool left_k_major, bool right_k_major);

    /// Null for multiply-adds.
    const matrix_instruction* instruction = nullptr;
    /// True if `a` is the instruction's right operand.
    bool is_swapped = false;
    /// Without an instruction: each lane's products are summed by `primitives::dot`.
    bool has_dots = false;

    /// The same product, transposed.
    matrix_unit swapped() const;
    /// AMD's instructions give a lane several rows of one column. Swapped, they give it a part of a row, as NVIDIA's
    /// do, which is what reductions of rows and vector stores need.
    matrix_unit along_rows() const { return c.held().column == 1 ? swapped() : *this; }

    /// Several instructions along K as one, so that a lane reads 16 bytes of each operand at once. Only where the chip
    /// has no `load_matrices`.
    matrix_unit deepened(const chip& target) const;

    /// True if each lane's accumulators are a left operand, in some order of K.
    bool feeds_itself() const;
    /// The unit that takes `as_left_operand` of such accumulators: its right operand has that order.
    matrix_unit fed_by(const tile_layout& accumulators) const;

    tile_layout left(int rows, int depth) const { return {a, {m, k}, {rows / m, depth / k}}; }
    tile_layout right(int rows, int depth) const { return {b, {n, k}, {rows / n, depth / k}}; }
    tile_layout accumulators(const cell& size) const { return {c, {m, n}, {size.row / m, size.column / n}}; }
};

/// In fragments.
tile zeros(const block& here, const tile_layout& layout, element_type type);
/// For a unit that `feeds_itself`.
tile as_left_operand(const matrix_unit& unit, const tile& accumulators);

/// The tensor cores drop the lowest 13 bits of float32, which would shrink every result, layer upon layer. From this
/// they leave the nearest TF32. `mma` applies it by itself, and `wgmma` does not.
tile ready_for_tf32(const tile& x);

/// One that is in shared memory is loaded as the product goes along K.
using mma_operand = std::variant<tile, shared_tile>;
tile mma(const block& here, const matrix_unit& unit, const mma_operand& a, const mma_operand& b, tile c);
/// In fragments, as are `first` and `count`.
int depth_of(const matrix_unit& unit, const mma_operand& x);
tile fragments_of(const block& here, const matrix_unit& unit, const mma_operand& x, bool is_left, const cell& first,
                  const cell& count);

// The same by a warpgroup, with operands in `shared_layout::for_tma`. A result is in flight until it has passed
// `wgmma_wait`, and may meanwhile only go into another product.

/// In scalars. A warp's rows begin at `wgmma_corner`.
tile wgmma_zeros(const block& here, const cell& size, element_type operand);
coordinates wgmma_corner(const expr& warp);
/// Starts `c + a * b`, or without `adds` only overwrites `c`. A left operand in registers has 64 rows.
tile wgmma(const block& here, const mma_operand& a, const shared_tile& b, const tile& c, bool adds = true);
/// Left operands that overlap in one matrix of `shared_layout::unswizzled_panels`.
struct wgmma_shifts {
    /// For each operand, the line at which each 64 of its rows begin.
    std::vector<std::vector<int>> first_lines;
    /// The lines from each 8 of those rows to the next.
    int pitch = 8;
};
/// Starts `c` plus the product of each of those with its own right operand. `b` has them one below the other.
tile wgmma(const block& here, const shared_tile& a, const wgmma_shifts& shifts, const shared_tile& b, const tile& c);
/// Waits until at most the `pending` newest products are in flight, and gives `result` for use.
tile wgmma_wait(const block& here, int pending, const tile& result);
/// Keeps what computes `x` ahead of the products that follow.
tile wgmma_fence(const block& here, const tile& x);

} // namespace ingot::gpu
