#pragma once

#include "targets/gpu/boxed_matrix.hpp"
#include "targets/gpu/contract_epilogue.hpp"
#include "targets/gpu/warp_groups.hpp"

namespace ingot::gpu {

/// The bytes of depth in one stage.
inline constexpr int stage_depth_bytes = 128;
/// A warp has this many of its group's rows.
inline constexpr int warp_rows = 16;

/// How warp groups share a product.
struct group_tiling {
    int m = 0;
    /// Of the product and its twin together.
    int n = 0;
    /// The groups that split a tile's rows, and are a team.
    int groups = 1;
    /// Two teams take tiles in turn, so that one multiplies while the other is in its epilogue.
    int teams = 1;
    /// Blocks with neighbouring tiles, each of which loads a part of the operand that they share.
    int cluster_m = 1;
    int cluster_n = 1;
    /// Blocks that share a tile and split its depth.
    int splits = 1;
    int stages = 0;
    /// The chunks of results that each warp can have on their way out.
    int buffers = 0;

    int consumers() const { return groups * teams; }
    int cluster() const { return cluster_m * cluster_n * splits; }
    /// The products that each group starts for a step of the depth.
    int units() const { return m / groups / group_rows; }
    int sums() const { return units() * n / 2; }
    std::string name() const;
    friend bool operator==(const group_tiling&, const group_tiling&) = default;
};

/// What follows for warp groups from a kernel and a tiling.
struct group_problem {
    explicit group_problem(const fused::fused_kernel& source);

    struct operand {
        contraction_operand matrix;
        /// Otherwise the producer's threads gather it in pieces.
        std::optional<boxed_matrix> boxes;

        /// True for weights that those threads decode.
        bool is_computed() const { return !boxes && matrix.direct_lanes == 0; }
    };

    contraction product;
    epilogue_work work;
    /// The left one, the right one, and the twin's.
    std::vector<operand> operands;
    /// Set if the results leave by bulk copies.
    std::optional<boxed_matrix> output;
    element_type output_type;
    bool has_holes;

    element_type type() const { return product.left.ins->type(); }
    int stage_depth() const { return stage_depth_bytes / static_cast<int>(size_of(type())); }
    /// The tensor cores keep too few bits of long sums of FP8, so each stage's sums are added in float32.
    bool promotes() const { return size_of(type()) == 1 && is_float(type()); }
    bool gathers() const;
    bool computes() const;

    int columns(const group_tiling& tile) const { return tile.n / static_cast<int>(product.parts()); }
    int rows(const operand& of, const group_tiling& tile) const { return of.matrix.is_right ? columns(tile) : tile.m; }
    swizzled_layout layout(const operand& of, const group_tiling& tile) const;
    /// The blocks that need the same tile of an operand, and get it in one load.
    static int sharers(const operand& of, const group_tiling& tile);
    /// The elements in each piece of an operand that has no boxes.
    int piece_lanes(const operand& of, const group_tiling& tile) const;
    /// The pieces that each of the producer's threads gathers for a stage. A computed one counts for each 16 bytes.
    int gathered_pieces(const group_tiling& tile) const;

    /// A warp finishes its rows in chunks of this many columns.
    int chunk_columns(const group_tiling& tile) const;
    int chunk_bytes(const group_tiling& tile) const;
    /// All that the epilogue needs of shared memory.
    int epilogue_bytes(const group_tiling& tile) const;

    /// The registers in which a consumer keeps sums and block scales.
    int held_registers(const group_tiling& tile) const;
    /// True if the consumers need some of the producer's registers.
    bool trades_registers(const group_tiling& tile) const;
    int producer_registers(const group_tiling& tile) const;
    int consumer_registers(const group_tiling& tile) const;
    /// What is left of a consumer's registers beside its sums and addresses.
    int spare_registers(const group_tiling& tile) const;
};

/// The tilings that suit the kernel and the chip; none if warp groups cannot take it.
std::vector<group_tiling> group_tilings(const chip& target, const group_problem& problem);
double expected_cycles(const chip& target, const group_problem& problem, const group_tiling& tile,
                       const symbol_values& sizes);

/// Emits the kernel, and gives its number of blocks.
expr generate_group_contract(const chip& target, fused::emitter& body, const group_tiling& tile);

} // namespace ingot::gpu
