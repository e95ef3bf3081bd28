#include "targets/gpu/attention/query_rows.hpp"

#include "targets/gpu/tile/loop_state.hpp"

#include <cmath>

namespace ingot::gpu {

using kernel::value;
using kernel::values;

query_rows::query_rows(const block& here, const attention_problem& problem, const tile_layout& scores,
                       tensor_index entry, const expr& first_row)
    : here_(&here), problem_(&problem), entry_(std::move(entry)) {
    for (const int offset : scores.rows()) {
        rows_.push_back(here.clamp(first_row + scores.corner(here).row + offset, problem.rows));
        visible_.push_back(problem.visible_keys(here, entry_, rows_.back()));
        const key_span plain = problem.plain_keys(here, entry_, rows_.back());
        plain_ = rows_.size() == 1 ? plain : key_span{max(plain_.begin, plain.begin), min(plain_.end, plain.end)};
        const value is_plain = (plain.begin == visible_.back().begin) & (plain.end == visible_.back().end);
        sees_only_plain_ = rows_.size() == 1 ? is_plain : sees_only_plain_ & is_plain;
    }
    if (!problem.is_quantized())
        return;
    values scales;
    for (const expr& row : rows_)
        scales.push_back(here.body->compute(problem.products->input(2), {problem.row_index(entry_, row, 0)}));
    scales_ = concat(scales);
}

tile query_rows::apply_body(instruction_ref result, const tile& products, const expr& first_key,
                            bool may_pass_end) const {
    if (problem_->late_scale)
        return products;
    const tile_layout& layout = products.layout();
    const int run = lanes_dividing(may_pass_end ? problem_->key_count : 0, layout.run(4));
    values rows;
    for (std::size_t r = 0; r < rows_.size(); ++r) {
        values runs;
        for (int first = 0; first < std::ssize(layout.columns()); first += run) {
            const expr key = first_key + layout.corner(*here_).column + layout.columns()[first];
            const codegen::position at{problem_->row_index(entry_, rows_[r], key + codegen::index_values::lane(run)),
                                       may_pass_end ? less(key, problem_->key_count) : 1};
            here_->body->define(problem_->products, at, slice(products.parts()[r], first, run));
            runs.push_back(splat(here_->body->compute(result, at), run));
        }
        rows.push_back(concat(runs));
    }
    return products.with_parts(rows);
}

tile query_rows::hide_outside(const tile& scores, const value& first_key) const {
    const tile_layout& layout = scores.layout();
    const value own = first_key + here_->indices().word(layout.corner(*here_).column);
    const value offsets = here_->code().integers(int32_type, {layout.columns().begin(), layout.columns().end()});
    values rows = scores.parts();
    for (std::size_t r = 0; r < rows.size(); ++r) {
        const value before_end = offsets < visible_[r].end - own;
        rows[r] = select(problem_->has_begin() ? before_end & (offsets >= visible_[r].begin - own) : before_end,
                         rows[r], -HUGE_VAL);
    }
    return scores.with_parts(rows);
}

tile query_rows::scores(const tile& products, const key_stage& stage, const expr& offset) const {
    const expr first_key = stage.first_key + offset;
    instruction_ref plain = problem_->input(op::attention::plain_scores);
    instruction_ref masked = problem_->input(op::attention::scores);
    const int count = products.layout().count().column * products.layout().step().column;
    const bool may_pass_end = problem_->key_count % count != 0 || !proved(less(first_key, problem_->key_count));
    tile x = scales_.defined() && !problem_->late_scale ? products.in_rows() * scales_ : products.in_rows();
    if (problem_->sees_all_keys() && plain == masked && !may_pass_end)
        return apply_body(plain, x, first_key, false);

    const value first = here_->indices().word(first_key);
    const auto at_edge = [&](instruction_ref result) { x = apply_body(result, x, first_key, may_pass_end); };
    const auto lies_in = [&](const key_span& keys) { return (first >= keys.begin) & (first + count <= keys.end); };
    value is_plain = lies_in(plain_);
    if (stage.is_plain.defined() && plain != masked) {
        value is_whole = stage.is_plain;
        for (const key_span& keys : visible_)
            is_whole = is_whole & lies_in(keys);
        is_plain = is_plain | is_whole;
    }
    branch(
        is_plain, {x}, [&] { x = apply_body(plain, x, first_key, false); },
        [&] {
            // A mask that only pads, or is causal, is told in full by its bounds, and need not be read.
            if (plain == masked)
                at_edge(plain);
            else
                branch(sees_only_plain_, {x}, [&] { at_edge(plain); }, [&] { at_edge(masked); });
            x = hide_outside(x, first);
        });
    return x;
}

} // namespace ingot::gpu
