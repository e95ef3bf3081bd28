#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Cuts the rows of a reduction into parts where they are long, and too few to fill a device. One kernel reduces
/// the parts and a second one their results, so no atomics are needed and the result repeats from run to run.
struct split_reductions {
    std::int64_t multiprocessors = 1;
    /// How many blocks can share one row within a kernel.
    std::int64_t cluster_blocks = 1;
    /// How many rows that lie side by side in memory a block takes.
    std::int64_t rows_together = 32;
    /// A norm that is split reads its input from memory several times, so one of contiguous rows stays whole if it has
    /// this many blocks.
    std::int64_t enough_for_norm = multiprocessors;
    /// Rows that lie interleaved in shorter runs than this are reduced across those runs first.
    std::int64_t shortest_run = 64;
    /// That takes more kernels, which fewer elements are not worth.
    std::int64_t least_unravelled = 1 << 20;

    /// For a processor. The numbers are fixed, since the number of threads must change no result.
    static split_reductions for_threads() {
        return {.multiprocessors = 8,
                .rows_together = 64,
                .enough_for_norm = 2,
                .shortest_run = 32,
                .least_unravelled = 1 << 15};
    }
    static std::string name() { return "split_reductions"; }
    void apply(module& m) const;
};

} // namespace ingot::passes
