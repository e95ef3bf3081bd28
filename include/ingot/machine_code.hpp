#pragma once

#include <ingot/program.hpp>

/// What a GPU's kernels look like in machine code. It takes no GPU, and says nothing of their speed.
namespace ingot {

/// The instructions in a piece of code, by kind. For NVIDIA they are those of the PTX.
struct instruction_mix {
    int matrix = 0;
    /// Other work on each lane's registers, and AMD's on the whole wave's. Branches count as the latter.
    int vector = 0;
    int scalar = 0;
    int shared_reads = 0;
    int shared_writes = 0;
    /// Of global memory.
    int loads = 0;
    int stores = 0;
    /// Waits for counters, barriers and idle cycles.
    int waits = 0;

    // These are among the above.
    /// Of 16 bits or fewer.
    int narrow_shared_reads = 0;
    /// Of less than 16 bytes.
    int narrow_loads = 0;
    /// Loads and stores of the thread's stack.
    int spills = 0;
    int accumulator_moves = 0;
    int cache_invalidations = 0;
    /// On AMD, the matrix instructions that are issued while a load from global memory is in flight.
    std::optional<int> matrix_during_loads;

    int others() const { return vector + scalar + shared_reads + shared_writes + loads + stores + waits; }
};

struct kernel_report {
    /// With symbolic sizes, each variant is a kernel of its own.
    std::string name;
    int threads = 0;
    int shared_bytes = 0;
    /// For each thread. For NVIDIA, only a `ptxas` on the PATH that knows the chip can tell.
    std::optional<int> registers;
    std::optional<int> spilled_bytes;
    /// The warps that fit on each SIMD, as far as the above are known.
    double warps_per_simd = 0;

    /// If false, what follows is about the whole kernel.
    bool has_loop = false;
    /// The loop with the most matrix instructions, or else the most multiply-adds, or else the longest.
    instruction_mix main_loop;
    /// The cycles of its accesses to shared memory, over those with no bank conflict.
    double bank_conflicts = 1;
};

/// Compiles for a `cuda` or `hip` target, and reports on each kernel.
std::vector<kernel_report> report_machine_code(const program& p, const target& t, compile_options options = {});

} // namespace ingot
