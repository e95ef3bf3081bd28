#pragma once

#include "targets/gpu/conv/convolution_view.hpp"
#include "targets/gpu/gemm/wgmma_tiling.hpp"

namespace ingot::gpu {

/// How warpgroups share a convolution whose pixels are staged with their halo. A `cell` here counts along the image's
/// last two axes.
struct halo_tiling {
    /// Its `m` is all of `positions`. It has no cluster.
    wgmma_tiling product;
    /// One line of units of 64 neighbours, or else squares of 8 by 8.
    cell positions;
    /// A stage has this part of the window, which is whole lines of it or a part of one, for `depth` channels.
    cell taps;
    int depth = 0;

    int tap_count() const { return taps.row * taps.column; }
    cell unit() const { return positions.row == 1 ? cell{1, wgmma_rows} : cell{8, 8}; }
    /// Where a row of the tile lies among its positions.
    coordinates position_of(const expr& row) const;
    std::string name() const;
};

struct halo_problem {
    /// Nothing unless the chip has wgmma, and the kernel is a convolution in 16 bits that steps by 1 along the last
    /// two axes, whose pixels come in pieces of 16 bytes and whose filters can come by TMA.
    static std::optional<halo_problem> of(const chip& target, const codegen::fused_kernel& source);

    wgmma_problem gemm;
    convolution_view view;

    int taps() const;
    cell dilation() const;
    /// A tile's positions along the batch and each axis, and the number of tiles along those.
    std::vector<expr> sides(const halo_tiling& tiling) const;
    std::vector<expr> grid(const halo_tiling& tiling) const;
    /// The pixels that a stage's taps read.
    cell patch(const halo_tiling& tiling) const;
    /// How many it takes in shared memory, with those that spread a pixel's pieces over the banks.
    int patch_lines(const halo_tiling& tiling) const;
    /// Those of each of the producer's threads, for a stage.
    int pieces(const halo_tiling& tiling) const;
    int stage_bytes(const halo_tiling& tiling) const;

    /// Both have a matrix for each group, tile and tap, and the channels as K. The pixels' is the patch of the stage
    /// that begins at that tap.
    tile_source pixels(const codegen::fused_kernel& source, const halo_tiling& tiling) const;
    tile_source filters(const codegen::fused_kernel& source, const halo_tiling& tiling) const;

    register_split registers(const halo_tiling& tiling) const;
    epilogue_plan epilogue_for(const halo_tiling& tiling) const;
};

/// Emits the kernel, and gives its number of blocks.
expr generate_halo(const chip& target, codegen::emitter& body, const halo_problem& problem, const halo_tiling& tiling);

} // namespace ingot::gpu
