#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Spreads long sorts and scans over many blocks of a GPU. A sort becomes the passes of a radix sort, and a scan of few
/// long rows becomes scans of their parts and of the parts' totals. Before that, `scatter_along` and `true_positions`,
/// which would be one loop each, become atomics, or a sort or a scan with searches; and a top-k of long rows sorts only
/// candidates.
struct split_rows {
    /// The most elements that a block sorts in shared memory.
    static constexpr std::int64_t sorted_in_block = 4096;

    std::int64_t multiprocessors = 1;

    static std::string name() { return "split_rows"; }
    void apply(module& m) const;
};

} // namespace ingot::passes
