#include "targets/gpu/attention/work.hpp"

#include <algorithm>

namespace ingot::gpu {
namespace {

using kernel::value;

/// Under a causal mask the last rows take longest, so they go first: those of as many matrices at a time as have
/// their keys and values in the cache together.
std::int64_t matrices_together(const fused::attention& problem) {
    constexpr std::int64_t cache_bytes = std::int64_t{16} << 20;
    constexpr std::int64_t usual_keys = 4096;
    if (problem.sees_all_keys())
        return 1;
    const std::int64_t keys = problem.key_count.is_constant() ? problem.key_count.constant() : usual_keys;
    const auto bytes = static_cast<std::int64_t>(keys * (problem.depth + problem.width) * size_of(problem.type));
    const std::int64_t matrices = content(product(problem.batch));
    std::int64_t together = std::clamp<std::int64_t>(cache_bytes / bytes, 1, matrices);
    while (matrices % together != 0)
        --together;
    return together;
}

} // namespace

expr count_blocks(const fused::attention& problem, int rows) {
    return product(problem.batch) * ceil_div(problem.rows, rows) * problem.parts;
}

attention_work find_work(const block& here, const fused::attention& problem, int rows, const expr& number) {
    const auto bound = [&](const expr& i, const expr& extent) {
        return here.indices().bind(here.indices().evaluate(i), extent);
    };
    const expr matrices = product(problem.batch);
    const expr tiles = ceil_div(problem.rows, rows);
    const std::int64_t together = matrices_together(problem);
    const tensor_index at = delinearize(number, std::vector<expr>{matrices / together, tiles, together, problem.parts});
    tensor_index entry = delinearize(bound(at[0] * together + at[2], matrices), problem.batch);
    std::ranges::transform(entry, problem.batch, entry.begin(), bound);
    return {entry, bound(tiles - 1 - at[1], tiles) * rows, bound(at[3], problem.parts)};
}

key_span visible_keys(const block& here, const fused::attention& problem, const tensor_index& entry, const expr& row) {
    return bounds_at(here, problem, problem.row_index(entry, here.clamp(row, problem.rows), 0), op::attention::begin);
}

key_span bounds_at(const block& here, const fused::attention& problem, const tensor_index& index,
                   op::attention::input begin) {
    const auto bound = [&](std::size_t i) {
        return cast(here.body->compute(problem.core->input(i), {index}), int32_type);
    };
    return {bound(begin), bound(begin + 1)};
}

key_steps::key_steps(const block& here, const fused::attention& problem, int keys, const expr& part,
                     const std::function<key_span()>& find_hull)
    : indices_(&here.indices()), keys_(keys), stages_(ceil_div(problem.key_count, keys)), count_(stages_),
      end_(problem.key_count) {
    if (problem.sees_all_keys() && problem.parts == 1)
        return;
    const auto word = [&](const expr& e) { return cast(indices_->evaluate(e), int32_type); };
    const key_span hull = problem.sees_all_keys() ? key_span{word(0), word(end_)} : find_hull();
    value first = hull.begin / keys;
    value count = max((hull.end + (keys - 1)) / keys - first, 0);
    if (problem.parts != 1) {
        const value each = word(ceil_div(indices_->bind(count, stages_ + 1), problem.parts));
        const value skipped = min(each * word(part), count);
        first = first + skipped;
        count = min(each, count - skipped);
    }
    first_stage_ = first;
    count_ = indices_->bind(count, stages_ + 1);
    if (problem.has_begin())
        begin_ = indices_->bind(hull.begin, problem.key_count + 1);
    end_ = indices_->bind(min(hull.end, (first + count) * keys), problem.key_count + 1);
}

value key_steps::stage_number(const expr& step) const {
    const value number = indices_->evaluate(step);
    return first_stage_.defined() ? number + cast(first_stage_, number.type()) : number;
}

expr key_steps::first_key(const expr& step) const { return indices_->bind(stage_number(step), stages_) * keys_; }

std::function<expr(const expr&)> key_steps::seen_in(const expr& step, int beyond) const {
    return [this, first = indices_->bind(stage_number(step), stages_ + beyond + 1) * keys_](const expr& key) {
        return both(less(first + key, end_), less_equal(begin_, first + key));
    };
}

} // namespace ingot::gpu
