#pragma once

#include "targets/gpu/gemm/problem.hpp"
#include "targets/gpu/tile/epilogue.hpp"
#include "targets/gpu/tile/loader.hpp"
#include "targets/gpu/tile/mma.hpp"

namespace ingot::gpu {

/// A product whose `instruction` may be the split one.
struct mma_problem : gemm_problem {
    mma_problem(const chip& target, const codegen::fused_kernel& source) : gemm_problem(target, source) {
        if (splits_floats)
            instruction = &*target.split_instruction;
    }
};

/// The part of a product that one block takes, and how its warps share it.
struct mma_tiling {
    int m = 0;
    /// Of each core.
    int n = 0;
    /// Of one stage.
    int k = 0;
    int warps_m = 1;
    int warps_n = 1;
    /// Warps that share outputs and split each stage's K.
    int warps_k = 1;
    int stages = 2;
    /// The rows of the matrix instruction, if it is not the chip's usual one.
    int instruction_rows = 0;
    /// If above 0, two waves of a SIMD take turns, and each reads this many instructions' K at once.
    int ping_pong_steps = 0;

    int warps() const { return warps_m * warps_n * warps_k; }
    cell warp_size() const { return {m / warps_m, n / warps_n}; }
    std::string name() const;
    friend bool operator==(const mma_tiling&, const mma_tiling&) = default;
};

matrix_unit unit_for(const chip& target, const mma_problem& problem, const mma_tiling& tiling);
epilogue_plan epilogue_for(const chip& target, const mma_problem& problem, const mma_tiling& tiling);
/// For the left operand, and each right one.
std::vector<load_plan> plan_loads(const chip& target, const mma_problem& problem, const mma_tiling& tiling);
/// For each thread and stage.
int count_loads(const chip& target, const mma_problem& problem, const mma_tiling& tiling);
int shared_bytes_for(const chip& target, const mma_problem& problem, const mma_tiling& tiling);
/// On one multiprocessor, by an estimate of the registers.
int resident_blocks(const chip& target, const mma_problem& problem, const mma_tiling& tiling);
/// A warp's reads from shared memory for one unit's K, on a chip that has no `load_matrices`.
int count_reads(const chip& target, const mma_problem& problem, const mma_tiling& tiling);

/// Those that suit the product and the chip; an error if there is none.
std::vector<mma_tiling> mma_tilings(const chip& target, const mma_problem& problem);
double expected_cycles(const chip& target, const mma_problem& problem, const mma_tiling& tiling,
                       const symbol_values& sizes);

/// Emits the kernel, and gives its number of blocks.
expr generate_mma_gemm(const chip& target, codegen::emitter& body, const mma_tiling& tiling);

} // namespace ingot::gpu
