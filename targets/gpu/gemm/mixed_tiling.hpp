#pragma once

#include "targets/gpu/arch/wgmma.hpp"
#include "targets/gpu/gemm/mixed_operands.hpp"
#include "targets/gpu/tile/epilogue.hpp"

namespace ingot::gpu {

/// How warpgroups share a mixed-input GEMM.
struct mixed_tiling {
    /// Of the result, which are wgmma's N.
    int rows = 0;
    /// The consumers that share out the columns, and the sets of 64 that each takes, of all cores together.
    int warpgroups = 1;
    int units = 1;
    /// Blocks of a cluster that share a tile and split its K.
    int splits = 1;
    /// With such blocks: the consumers that take the same columns, and split each stage's K.
    int ways = 1;
    /// Of a stage.
    int depth = 0;
    int stages = 0;

    int consumers() const { return warpgroups * ways; }
    int all_columns() const { return warpgroups * units * wgmma_rows; }
    int accumulators() const { return units * rows / 2; }
    /// A lone consumer leaves half of a multiprocessor to another block.
    int resident_blocks() const { return consumers() == 1 ? 2 : 1; }
    std::string name() const;
};

/// What follows for warpgroups from a kernel and a tiling.
struct mixed_problem : mixed_operands {
    using mixed_operands::mixed_operands;

    /// The elements of a run's factors.
    int factor_lanes(int core) const { return decoders[core].factor_words() * 4 / bytes_of(type); }
    int columns(const mixed_tiling& tiling) const { return tiling.all_columns() / core_count(); }
    /// Of each split. The last may reach past the end of K.
    std::int64_t steps(const mixed_tiling& tiling) const {
        return ceil_div(k, tiling.depth * tiling.splits).constant();
    }
    /// The elements that a column's `dequantizer::factors` take in a stage.
    int factor_length(int core, const mixed_tiling& tiling) const;
    int stage_bytes(const mixed_tiling& tiling) const;
    epilogue_plan epilogue_for(const mixed_tiling& tiling) const;
};

/// Those that fit the chip, for a product that has `codes`.
std::vector<mixed_tiling> mixed_tilings(const chip& target, const mixed_problem& problem);

/// Emits the kernel, and gives its number of blocks.
expr generate_mixed_gemm(const chip& target, codegen::emitter& body, const mixed_tiling& tiling);

} // namespace ingot::gpu
