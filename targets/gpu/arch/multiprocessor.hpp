#pragma once

#include <vector>

namespace ingot::gpu {

/// How shared memory serves a warp. Its lanes go in *phases*, and two lanes of one phase conflict if they want
/// different words of one bank.
struct shared_banks {
    /// Of all banks together, for a read. A write has 128.
    int read_bytes = 128;
    /// For reads of 16 bytes, where a phase is not made of neighbours: see `phase`.
    std::vector<int> wide_read_phase;

    int bytes(bool writes) const { return writes ? 128 : read_bytes; }
    /// Two lanes are in one phase if their numbers differ by an exclusive or of some of these.
    std::vector<int> phase(int warp_size, int access_bytes, bool writes) const;
};

/// What the blocks on NVIDIA's SM, AMD's compute unit or RDNA's workgroup processor share. Each has four SIMDs.
struct multiprocessor {
    static constexpr int simds = 4;

    /// For each lane of a SIMD. A warp takes a multiple of the granule.
    int registers = 512;
    int register_granule = 8;
    /// Accumulators lie in a second file of that size.
    bool has_accumulator_file = false;
    /// On each SIMD.
    int most_warps = 16;
    int shared_bytes = 0;
    shared_banks banks;

    // What it does in a cycle, for the cost models. Matrix instructions have their own rates.
    double multiply_adds = 110;
    double cached_bytes = 40;
    double shared_bytes_per_cycle = 128;
    /// The cycles for which a matrix instruction keeps its SIMD from vector instructions. It is 0 if that is all of
    /// them.
    int matrix_issue_cycles = 0;

    /// How many such blocks fit at once. `thread_registers` is 0 if it is not known.
    int resident_blocks(int warps, int thread_registers, int block_shared_bytes) const;
};

} // namespace ingot::gpu
