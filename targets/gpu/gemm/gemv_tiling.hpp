#pragma once

#include "targets/gpu/gemm/problem.hpp"

namespace ingot::gpu {

/// How the threads of a GEMV share the weights.
struct gemv_tiling {
    /// Null for multiply-adds.
    const matrix_instruction* instruction = nullptr;
    /// Which of a warp's tiles of weights each lane takes: a row counts along N, and a column along K.
    std::vector<cell> lanes;
    /// The sums that a warp has for each output. With an instruction, this many of its rows hold different parts of the
    /// K of one column, and as many of its columns the same parts of one row; only the sums where the parts agree
    /// are kept. That gives longer reads, and more blocks.
    int parts = 1;
    int rows = 1;
    /// A lane's tile of the weights.
    int columns = 1;
    int depth = 1;
    /// The tiles that a lane loads before it multiplies any.
    int together = 1;
    /// The warps that take different columns, and those that split K for each of them.
    int warps_n = 1;
    int warps_k = 1;

    int warp_columns() const { return columns * count_along(lanes, &cell::row); }
    int block_columns() const { return warps_n * warp_columns(); }
    int warp_depth() const { return depth * count_along(lanes, &cell::column); }
};

/// From the fewest rows on; none if the product is not one for this kind of kernel.
std::vector<gemv_tiling> gemv_tilings(const chip& target, const gemm_problem& problem, bool has_mixed_gemm);

} // namespace ingot::gpu
