#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Spreads long sorts and scans over many blocks of a GPU. A sort becomes `sort_runs` and rounds of `merge_runs`, and
/// a scan of few long rows becomes scans of their parts and of the parts' totals. Before that, `scatter_along`
/// and `true_positions`, which would be one loop each, become a sort or a scan, and searches; and a top-k of
/// long rows sorts only candidates.
struct split_rows {
    /// The most elements that a block sorts in shared memory.
    static constexpr std::int64_t sorted_in_block = 2048;

    std::int64_t multiprocessors = 1;

    static std::string name() { return "split_rows"; }
    void apply(module& m) const;
};

} // namespace ingot::passes
