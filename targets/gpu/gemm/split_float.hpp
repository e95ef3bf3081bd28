#pragma once

#include "targets/gpu/gemm/wgmma_tiling.hpp"

namespace ingot::gpu {

/// The part of K that a warp sums: `count` runs of `length`, which are `stride` apart.
struct depth_runs {
    expr first;
    expr count;
    int length = 1;
    int stride = 1;
};

/// A warp's results, from its sums of products of `scaled_parts`. An infinity has met a low part of 0 there, and what
/// was scaled may have overflowed, so a result that is not finite is computed again by multiply-adds. The cores of a
/// dual GEMM lie side by side in the sums, which begin at `corner` of the window.
tile finish_split_sums(const block& here, const gemm_problem& problem, const tile& sums, const output_window& window,
                       const coordinates& corner, const depth_runs& depth);

/// The products of `tile/split_mma.hpp` by wgmma, which sums one stage at a time.
class split_float {
public:
    /// The shared memory for the parts of the right operand, which each consumer has to itself.
    static int shared_bytes(const wgmma_tiling& tiling) { return 2 * tiling.consumers() * tiling.n * stage_k_bytes; }

    /// `warp` counts among the consumers', and `corner` is that of its accumulators within the tile.
    split_float(const block& here, const wgmma_problem& problem, const wgmma_tiling& tiling,
                const kernel::buffer& memory, const expr& warp, coordinates corner);

    /// The sums of one stage, which may be released afterwards. They take the registers of `sums`.
    tile multiply(const pipeline::stage& from, const tile& sums) const;

private:
    /// The high and the low part.
    std::array<shared_tile, 2> store_parts(const shared_tile& right) const;

    const block* here_;
    const wgmma_problem* problem_;
    wgmma_tiling tiling_;
    expr warp_;
    coordinates corner_;
    kernel::buffer parts_;
};

} // namespace ingot::gpu
