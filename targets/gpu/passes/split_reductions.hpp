#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Cuts the rows of a reduction into parts where they are long, and too few to fill a GPU. One kernel reduces the
/// parts and a second one their results, so no atomics are needed and the result repeats from run to run.
struct split_reductions {
    std::int64_t multiprocessors = 1;
    /// How many blocks can share one row within a kernel.
    std::int64_t cluster_blocks = 1;

    static std::string name() { return "split_reductions"; }
    void apply(module& m) const;
};

} // namespace ingot::passes
