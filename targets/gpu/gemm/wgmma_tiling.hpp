#pragma once

#include "targets/gpu/arch/wgmma.hpp"
#include "targets/gpu/gemm/problem.hpp"
#include "targets/gpu/tile/epilogue.hpp"
#include "targets/gpu/tile/pipeline.hpp"

namespace ingot::gpu {

inline constexpr int stage_k_bytes = 128;

/// How warpgroups share a product.
struct wgmma_tiling {
    int m = 0;
    /// Of all cores together.
    int n = 0;
    /// Those that split a tile's rows.
    int warpgroups = 1;
    /// With 2, two such sides take tiles in turn, so that one multiplies while the other is in its epilogue.
    int ping_pong = 1;
    /// Blocks with neighbouring tiles, each of which loads a part of the operand that they share.
    int cluster_m = 1;
    int cluster_n = 1;
    /// Blocks that share a tile and split its K.
    int splits = 1;
    int stages = 0;
    /// The chunks of results that each warp can have on their way out.
    int buffers = 0;

    int consumers() const { return warpgroups * ping_pong; }
    int cluster() const { return cluster_m * cluster_n * splits; }
    /// The blocks that need the same tile of an operand.
    int multicast(std::size_t operand) const { return operand == 0 ? cluster_n : cluster_m; }
    /// The products that each warpgroup starts for a step of K.
    int units() const { return m / warpgroups / wgmma_rows; }
    int accumulators() const { return units() * n / 2; }
    std::string name() const;
    friend bool operator==(const wgmma_tiling&, const wgmma_tiling&) = default;
};

/// What follows for warpgroups from a kernel and a tiling.
struct wgmma_problem : gemm_problem {
    wgmma_problem(const chip& target, const codegen::fused_kernel& source);

    /// Set if the results leave by TMA.
    std::optional<tma_matrix> output;
    element_type output_type;
    bool fills_padding;

    int stage_depth() const { return stage_k_bytes / bytes_of(type); }
    /// The tensor cores keep too few bits of long sums of FP8, so each stage's sums are added in float32.
    bool promotes() const { return size_of(type) == 1 && is_float(type); }
    /// TMA rounds operands to TF32 as it loads them. A left one that comes another way passes through registers.
    bool takes_tf32() const { return type == float_type && !splits_floats; }
    bool rounds_left() const { return takes_tf32() && !left().tma; }
    /// True if the producer's threads decode weights.
    bool computes() const;

    int columns(const wgmma_tiling& tiling) const { return tiling.n / core_count(); }
    int rows(std::size_t operand, const wgmma_tiling& tiling) const {
        return operand == 0 ? tiling.m : columns(tiling);
    }
    /// The pieces that each of the producer's threads moves for a stage. A computed one counts for each 16 bytes.
    int gathered_pieces(const wgmma_tiling& tiling) const;

    /// The registers in which a consumer keeps accumulators and block scales.
    int held_registers(const wgmma_tiling& tiling) const;
    register_split registers(const wgmma_tiling& tiling) const;
    /// What is left of a consumer's beside those and its addresses.
    int spare_registers(const wgmma_tiling& tiling) const;
    epilogue_plan epilogue_for(const wgmma_tiling& tiling) const;
};

/// The tilings that suit the kernel and the chip; none if warpgroups cannot take it.
std::vector<wgmma_tiling> wgmma_tilings(const chip& target, const wgmma_problem& problem);
double expected_cycles(const chip& target, const wgmma_problem& problem, const wgmma_tiling& tiling,
                       const symbol_values& sizes);
/// Of things that overlap, but not perfectly: a little more than the longest.
double overlapped_cycles(std::span<const double> limits);
/// Of a block that takes so many tiles, each with such a main loop and an epilogue.
double cycles_of_turns(const wgmma_problem& problem, const wgmma_tiling& tiling, double turns, double multiplying);

/// Emits the kernel, and gives its number of blocks.
expr generate_wgmma_gemm(const chip& target, codegen::emitter& body, const wgmma_tiling& tiling);

} // namespace ingot::gpu
