#include "targets/gpu/attention/query_rows.hpp"

#include "targets/kernel/math.hpp"

#include <cmath>
#include <numbers>

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;
using input = op::attention::input;

value larger(const value& a, const value& b) { return max(a, b); }
value sum(const value& a, const value& b) { return a + b; }

} // namespace

query_rows::query_rows(const block& here, const fused::attention& problem, const lane_tile& tile, tensor_index entry,
                       const expr& first_row)
    : here_(&here), problem_(&problem), tile_(&tile), entry_(std::move(entry)),
      late_scale_(problem.type == float_type ? std::nullopt : problem.scale) {
    for (const int offset : tile.rows()) {
        rows_.push_back(here.clamp(first_row + tile.first_row() + offset, problem.rows));
        const tensor_index index = problem.row_index(entry_, rows_.back(), 0);
        visible_.push_back(bounds_at(here, problem, index, input::begin));
        const key_span plain = bounds_at(here, problem, index, input::plain_begin);
        const key_span both{max(plain.begin, visible_.back().begin), min(plain.end, visible_.back().end)};
        plain_ = rows_.size() == 1 ? both : key_span{max(plain_.begin, both.begin), min(plain_.end, both.end)};
        const value is_plain = (plain.begin <= visible_.back().begin) & (plain.end >= visible_.back().end);
        sees_only_plain_ = rows_.size() == 1 ? is_plain : sees_only_plain_ & is_plain;
    }
}

key_span query_rows::hull() const {
    key_span all = visible_.front();
    for (const key_span& each : visible_)
        all = {min(all.begin, each.begin), max(all.end, each.end)};
    return all;
}

values query_rows::apply_body(instruction_ref result, const values& products, const expr& first_key,
                              bool may_pass_end) const {
    if (late_scale_)
        return products;
    const int run = lanes_dividing(may_pass_end ? problem_->key_count : 0, tile_->run());
    const std::vector<int>& columns = tile_->columns();
    values rows;
    for (std::size_t r = 0; r < rows_.size(); ++r) {
        values runs;
        for (int first = 0; first < std::ssize(columns); first += run) {
            const expr key = first_key + tile_->first_column() + columns[first];
            const fused::position at{problem_->row_index(entry_, rows_[r], key + fused::index_values::lane(run)),
                                     may_pass_end ? less(key, problem_->key_count) : 1};
            here_->body->define(problem_->products, at, slice(products[r], first, run));
            runs.push_back(splat(here_->body->compute(result, at), run));
        }
        rows.push_back(concat(runs));
    }
    return rows;
}

values query_rows::hide_outside(values scores, const value& first_key) const {
    const value own = first_key + cast(here_->indices().evaluate(tile_->first_column()), int32_type);
    const value offsets = here_->code().integers(int32_type, {tile_->columns().begin(), tile_->columns().end()});
    const bool has_begin = problem_->has_begin();
    for (std::size_t r = 0; r < scores.size(); ++r) {
        const value before_end = offsets < visible_[r].end - own;
        scores[r] =
            select(has_begin ? before_end & (offsets >= visible_[r].begin - own) : before_end, scores[r], -HUGE_VAL);
    }
    return scores;
}

values query_rows::scores(const values& products, const expr& first_key, int count) const {
    instruction_ref plain = problem_->input(input::plain_scores);
    instruction_ref masked = problem_->input(input::scores);
    const bool may_pass_end = problem_->key_count % count != 0 || !proved(less(first_key, problem_->key_count));
    if (problem_->sees_all_keys() && plain == masked && !may_pass_end)
        return apply_body(plain, products, first_key, false);
    const value first = cast(here_->indices().evaluate(first_key), int32_type);
    const auto at_edge = [&](instruction_ref result) { return apply_body(result, products, first_key, may_pass_end); };
    // A mask that only pads, or is causal, is told in full by its bounds, and need not be read.
    const auto with_masks = [&] {
        return plain == masked ? at_edge(plain)
                               : here_->code().branch(
                                     sees_only_plain_, [&] { return at_edge(plain); }, [&] { return at_edge(masked); });
    };
    return here_->code().branch((first >= plain_.begin) & (first + count <= plain_.end),
                                [&] { return apply_body(plain, products, first_key, false); },
                                [&] { return hide_outside(with_masks(), first); });
}

values query_rows::start() const {
    values state(rows_.size(), here_->code().real(float_type, -HUGE_VAL));
    state.resize(2 * rows_.size(), here_->code().zero(float_type));
    return state;
}

query_rows::step query_rows::advance(const values& state, const values& scores) const {
    step next{.state = state};
    for (std::size_t r = 0; r < rows_.size(); ++r) {
        const value top = max(state[r], tile_->along_row(combine_lanes(scores[r], larger), larger));
        // A row that has seen no key yet must give the weights 0, and not the NaN of -inf + inf.
        const value level = select(top == -HUGE_VAL, 0, top);
        if (late_scale_) {
            const double factor = *late_scale_ * std::numbers::log2e;
            const value shift = level * factor;
            next.corrections.push_back(quick_exp2(state[r] * factor - shift));
            next.weights.push_back(quick_exp2(fma(scores[r], factor, -shift)));
        } else {
            const auto power = problem_->type == float_type ? kernel::exp : kernel::quick_exp;
            next.corrections.push_back(power(state[r] - level));
            next.weights.push_back(power(scores[r] - level));
        }
        value& total = next.state[rows_.size() + r];
        total = fma(total, next.corrections.back(), combine_lanes(next.weights.back(), sum));
        next.state[r] = top;
    }
    return next;
}

value query_rows::maximum(const values& state, std::size_t row) const {
    return late_scale_ ? state[row] * *late_scale_ : state[row];
}

value query_rows::total(const values& state, std::size_t row) const {
    return tile_->along_row(state[rows_.size() + row], sum);
}

} // namespace ingot::gpu
