#pragma once

#include "targets/gpu/attention/problem.hpp"
#include "targets/gpu/tile/loader.hpp"

namespace ingot::gpu {

struct key_stage {
    expr first_key;
    /// With a list of blocks: true if that says the plain scores serve.
    kernel::value is_plain;
};

/// The stages of keys that a block walks: its part of those from the first to the last key that any of its rows sees,
/// less those that a list of blocks leaves out. Each warp finds them by itself, and all find the same.
class key_steps {
public:
    /// A stage has `size.row` rows and `size.column` keys.
    key_steps(const block& here, const attention_problem& problem, const attention_work& work, const cell& size);

    const expr& count() const { return count_; }
    key_stage stage(const expr& step) const;
    /// A key that no query sees does not exist, so what a cache holds there does not matter. The step may be one of the
    /// `beyond` that follow the last.
    tile_step to_load(const expr& step, int beyond = 0) const;

private:
    bool follows_list() const;
    int stages_in_block() const { return static_cast<int>(op::attention::block_size) / size_.column; }
    /// An element of this block's row of an input that has one for each block of keys. Past the end it is the last.
    kernel::value read_list(op::attention::input list, const kernel::value& number) const;
    kernel::value listed_before(const kernel::value& stage) const;
    /// The number of a step's stage among all, and whether it is plain.
    std::pair<kernel::value, kernel::value> locate(const expr& step) const;
    key_span find_hull() const;
    key_span surely_seen(const key_span& hull) const;

    const block* here_;
    const attention_problem* problem_;
    attention_work work_;
    cell size_;
    expr stages_;
    /// Among those that are listed.
    kernel::value first_stage_;
    expr count_;
    /// The keys that any of the block's rows may see, in its part; and some that a query of the matrix is sure to see.
    expr begin_ = 0;
    expr end_;
    expr seen_begin_ = 0;
    expr seen_end_;
};

} // namespace ingot::gpu
