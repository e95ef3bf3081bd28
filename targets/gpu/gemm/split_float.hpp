#pragma once

#include "targets/gpu/gemm/wgmma_tiling.hpp"

namespace ingot::gpu {

/// Multiplies float32 on the tensor cores, as 3xTF32: each operand is a high part, which TF32 holds, plus a low part,
/// and all products but that of the two low parts are taken.
///
/// - Low parts are scaled up by 2^13, so that those of tiny numbers do not fall below TF32's subnormals.
/// - The tensor cores truncate their sums. So they sum one stage at a time, and the stages are added in float32.
/// - An infinity would meet a low part of 0, and a scaled part may overflow. So a result that is not finite is computed
///   again by multiply-adds.
class split_float {
public:
    /// The shared memory for the low parts of the right operand, which each consumer has to itself.
    static int shared_bytes(const wgmma_tiling& tiling) { return tiling.consumers() * tiling.n * stage_k_bytes; }

    /// `warp` counts among the consumers', and `corner` is that of its accumulators within the tile.
    split_float(const block& here, const wgmma_problem& problem, const wgmma_tiling& tiling,
                const kernel::buffer& memory, const expr& warp, coordinates corner);

    /// The sums of one stage, which may be released afterwards. They take the registers of `sums`.
    tile multiply(const pipeline::stage& from, const tile& sums) const;
    /// `totals` of the steps from `first_step` on, with those that are not finite computed again.
    tile repair(const tile& totals, const output_window& window, const expr& first_step, const expr& steps) const;

private:
    shared_tile store_low_parts(const shared_tile& right) const;
    kernel::value multiply_add(const output_window& window, const coordinates& at, const expr& first_k,
                               const expr& count) const;

    const block* here_;
    const wgmma_problem* problem_;
    wgmma_tiling tiling_;
    expr warp_;
    coordinates corner_;
    kernel::buffer low_parts_;
};

} // namespace ingot::gpu
