#pragma once

#include "targets/fused/emitter.hpp"
#include "targets/gpu/chip.hpp"
#include "targets/gpu/contraction.hpp"

namespace ingot::gpu {

/// The part of a product that one block takes, and how its warps share it.
struct tiling {
    int m = 0;
    int n = 0;
    /// The depth of one stage of the pipeline.
    int k = 0;
    int warps_m = 1;
    int warps_n = 1;
    /// Warps that share outputs and split each stage's depth; their sums meet in the epilogue.
    int warps_k = 1;
    int stages = 2;

    int warps() const { return warps_m * warps_n * warps_k; }
    std::string name() const;
    friend bool operator==(const tiling&, const tiling&) = default;
};

/// Where a matrix lies in shared memory. Each line is padded, so that the same column of neighbouring lines is in
/// other banks.
///
/// A warp's copy cannot skip padding, so a line here may hold several of the matrix's, side by side. It takes those
/// that are `lines` apart, which keeps neighbours in other banks.
struct shared_matrix {
    int lines = 0;
    int pitch = 0;
    int side_by_side = 1;

    int elements() const { return lines * pitch; }
};
/// How many neighbouring elements of an operand's tile one thread moves at once.
int piece_lanes(const chip& target, const contraction_operand& operand, const tiling& tile);
shared_matrix operand_matrix(const chip& target, const contraction_operand& operand, const tiling& tile);
/// The sums, one matrix below the other for each of `warps_k`.
shared_matrix sum_matrix(const tiling& tile);
/// The pipeline's stages and the sums take the same memory, one after the other. A twin's sums have their own.
std::int64_t shared_bytes_for(const chip& target, const contraction& product, const tiling& tile);

/// Those that suit the product and the chip; an error if there is none.
std::vector<tiling> warp_tilings(const chip& target, const contraction& product);
double expected_cycles(const chip& target, const contraction& product, const tiling& tile, const symbol_values& sizes);

/// Emits the kernel, and gives its number of blocks.
expr generate_warp_contract(const chip& target, fused::emitter& body, const tiling& tile);

} // namespace ingot::gpu
