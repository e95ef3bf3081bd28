#include "targets/gpu/attention/key_steps.hpp"

#include "targets/gpu/tile/loop_state.hpp"

namespace ingot::gpu {

using kernel::value;

key_steps::key_steps(const block& here, const attention_problem& problem, const attention_work& work, const cell& size)
    : here_(&here), problem_(&problem), work_(work), size_(size), stages_(ceil_div(problem.key_count, size.column)),
      first_stage_(here.indices().evaluate(0)), count_(stages_), end_(problem.key_count), seen_end_(end_) {
    if (problem.sees_all_keys() && problem.parts == 1 && !problem.has_unseen_keys())
        return;
    codegen::index_values& indices = here.indices();
    const auto as_key = [&](const value& x) { return indices.bind(x, problem.key_count + 1); };
    const int keys = size.column;
    const key_span hull = problem.sees_all_keys() ? key_span{indices.word(0), indices.word(end_)} : find_hull();
    value first = hull.begin / keys;
    value count = max((hull.end + (keys - 1)) / keys - first, 0);
    if (follows_list()) {
        const value end = listed_before(first + count);
        first = listed_before(first);
        count = end - first;
    }
    if (problem.parts != 1) {
        const value each = indices.word(ceil_div(indices.bind(count, stages_ + 1), problem.parts));
        const value skipped = min(each * indices.word(work.part), count);
        first = first + skipped;
        count = min(each, count - skipped);
    }
    first_stage_ = cast(first, indices.type());
    count_ = indices.bind(count, stages_ + 1);
    if (problem.has_begin())
        begin_ = as_key(hull.begin);
    end_ = as_key(follows_list() ? hull.end : min(hull.end, (first + count) * keys));
    const key_span seen = surely_seen(hull);
    seen_begin_ = as_key(seen.begin);
    seen_end_ = as_key(seen.end);
}

bool key_steps::follows_list() const {
    constexpr std::int64_t listed = op::attention::block_size;
    return problem_->has_block_list() && listed * problem_->group % size_.row == 0 && listed % size_.column == 0;
}

value key_steps::read_list(op::attention::input list, const value& number) const {
    codegen::index_values& indices = here_->indices();
    const expr blocks = problem_->input(list)->dims().back();
    const expr within = indices.bind(max(min(number, indices.word(blocks) - 1), 0), blocks);
    return problem_->listed(*here_->body, list, work_.entry, work_.first_row, within);
}

value key_steps::listed_before(const value& stage) const {
    const int each = stages_in_block();
    const value number = stage / each;
    const value before = select(number == 0, 0, read_list(op::attention::blocks_so_far, number - 1));
    return here_->hardware().uniform(
        min(before * each + stage % each, read_list(op::attention::blocks_so_far, number) * each));
}

std::pair<value, value> key_steps::locate(const expr& step) const {
    const value number = here_->indices().evaluate(step) + first_stage_;
    if (!follows_list())
        return {number, {}};
    const int each = stages_in_block();
    const value listed = cast(number, int32_type);
    const value entry = read_list(op::attention::block_list, listed / each);
    return {cast((entry >> 1) * each + listed % each, number.type()), (entry & 1) == 1};
}

key_span key_steps::find_hull() const {
    const primitives& hardware = here_->hardware();
    const int lanes = here_->target->warp_size;
    const bool has_begin = problem_->has_begin();
    key_span hull = problem_->visible_keys(*here_, work_.entry, work_.first_row);
    if (!problem_->is_uniform(op::attention::begin) || !problem_->is_uniform(op::attention::end)) {
        loop(*here_, ceil_div(size_.row, lanes), {hull.begin, hull.end}, [&](const expr& turn) {
            const key_span own = problem_->visible_keys(
                *here_, work_.entry, work_.first_row + min(turn * lanes + here_->lane(), size_.row - 1));
            hull = {min(hull.begin, own.begin), max(hull.end, own.end)};
        });
        for (int mask = 1; mask < std::min(lanes, size_.row); mask *= 2)
            hull = {has_begin ? min(hull.begin, hardware.shuffle_xor(hull.begin, mask)) : hull.begin,
                    max(hull.end, hardware.shuffle_xor(hull.end, mask))};
    }
    return {has_begin ? hardware.uniform(hull.begin) : here_->indices().word(0), hardware.uniform(hull.end)};
}

/// The rows a stage's keys before and after the block's see the rest of its first and last stages, under a causal mask
/// or a window.
key_span key_steps::surely_seen(const key_span& hull) const {
    const expr distance = size_.column * problem_->group;
    const expr later_row = work_.first_row + size_.row - 1 + distance;
    if (problem_->has_unseen_keys())
        return problem_->plain_keys(*here_, work_.entry, later_row);
    const key_span earlier = problem_->visible_keys(*here_, work_.entry, max(work_.first_row - distance, 0));
    const key_span later = problem_->visible_keys(*here_, work_.entry, later_row);
    return {select(earlier.end >= hull.begin, min(earlier.begin, hull.begin), hull.begin),
            select(later.begin <= hull.end, max(later.end, hull.end), hull.end)};
}

key_stage key_steps::stage(const expr& step) const {
    const auto [number, is_plain] = locate(step);
    return {here_->indices().bind(number, stages_) * size_.column, is_plain};
}

tile_step key_steps::to_load(const expr& step, int beyond) const {
    value number = locate(step).first;
    if (follows_list() && beyond > 0)
        number = select(here_->indices().test(less(step, count_)), number, here_->indices().evaluate(stages_));
    const expr within = here_->indices().bind(number, stages_);
    const expr first = here_->indices().bind(number, stages_ + beyond + 1) * size_.column;
    // Codes have their zeros already, and their values come in pieces of several keys.
    if (problem_->is_quantized())
        return {within, [this, first](const expr& k) { return less(first + k, end_); }};
    const auto exists = [this, within, first](const expr& k) {
        expr in_hull = both(less(first + k, end_), less_equal(begin_, first + k));
        if (!problem_->has_unseen_keys())
            return in_hull;
        const expr is_in_doubt = both(in_hull, either(less(first + k, seen_begin_), less_equal(seen_end_, first + k)));
        const value is_unseen = problem_->is_unseen(*here_->body, work_.entry, within * size_.column + k, is_in_doubt);
        return both(in_hull, equal(here_->indices().bind(is_unseen, 2), 0));
    };
    return {within, exists,
            either(less(first, seen_begin_), less(seen_end_, min(first + size_.column, problem_->key_count)))};
}

} // namespace ingot::gpu
