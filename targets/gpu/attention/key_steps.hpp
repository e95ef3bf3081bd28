#pragma once

#include "targets/gpu/attention/problem.hpp"
#include "targets/gpu/tile/loader.hpp"

namespace ingot::gpu {

/// The stages of keys that a block walks: its part of those in which any of its rows sees a key. Each warp finds them
/// by itself, and all find the same.
class key_steps {
public:
    /// A stage has `size.row` rows and `size.column` keys.
    key_steps(const block& here, const attention_problem& problem, const attention_work& work, const cell& size);

    const expr& count() const { return count_; }
    expr first_key(const expr& step) const;
    /// A key that no query sees does not exist, so what a cache holds there does not matter. The step may be one of the
    /// `beyond` that follow the last.
    tile_step to_load(const expr& step, int beyond = 0) const;

private:
    key_span find_hull() const;
    key_span surely_seen(const key_span& hull) const;

    const block* here_;
    const attention_problem* problem_;
    attention_work work_;
    cell size_;
    expr stages_;
    kernel::value first_stage_;
    expr count_;
    /// The keys that any of the block's rows may see, in its part; and some that a query of the matrix is sure to see.
    expr begin_ = 0;
    expr end_;
    expr seen_begin_ = 0;
    expr seen_end_;
};

} // namespace ingot::gpu
