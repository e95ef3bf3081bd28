#pragma once

#include "targets/gpu/gemm/problem.hpp"
#include "targets/gpu/tile/tile.hpp"

/// What the mixed-input GEMMs share. Their product is transposed: warps decode the weights from packed codes in shared
/// memory into the left operand of the matrix instruction, and the activations' rows are its N.
namespace ingot::gpu {

/// The columns of weights that a warp holds of one instruction, which are a *unit*.
inline constexpr int unit_columns = 16;

/// What a lane needs of one of its two columns in a unit, for a part of K.
struct coded_column {
    kernel::value words;
    kernel::value factors;
};

/// A product of 4-bit weights, and activations of 16 bits or int8.
struct mixed_operands : gemm_problem {
    mixed_operands(const chip& target, const codegen::fused_kernel& source);

    /// Each core's packed codes, as columns by bytes. Empty if the product is not one for these kernels.
    std::vector<tile_source> codes;
    std::vector<dequantizer> decoders;

    /// The lane's first or second column among a unit's.
    static expr own_column(const block& here, int number) { return here.lane() / 4 + number * (unit_columns / 2); }
    /// `count` elements of a column's line, as words.
    static kernel::value read_words(const block& here, const shared_tile& from, const coordinates& first, int count);
    /// For each of the lane's columns, its words of a unit's codes. Unless those are interleaved, the four lanes of a
    /// column all read the whole of it.
    kernel::values read_codes(const block& here, int core, const shared_tile& unit) const;
    /// A unit's left operand.
    tile decode(const block& here, int core, const std::vector<coded_column>& columns) const;

    /// A warp's accumulators as a part of the result, in which its units are neighbours.
    tile_layout result_layout(int rows, int units) const;
    tile as_result(const std::vector<tile>& units) const;
};

} // namespace ingot::gpu
