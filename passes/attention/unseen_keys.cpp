#include "passes/attention/unseen_keys.hpp"

#include "passes/analysis/graph_element.hpp"
#include "passes/analysis/graph_facts.hpp"
#include "passes/attention/attention_match.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

namespace ingot {
namespace {

constexpr std::size_t most_steps = 12;

/// An element of a condition, and the value that it is to have.
struct outcome {
    graph_element condition;
    bool wanted;

    friend bool operator==(const outcome&, const outcome&) = default;

    /// The same, before any views and negations.
    outcome at_source() const {
        outcome x = *this;
        for (std::size_t step = 0; step < most_steps; ++step) {
            if (x.condition.ins->name() == "not")
                x = {{x.condition.ins->input(0), x.condition.index}, !x.wanted};
            else if (!x.condition.leave_view())
                break;
        }
        return x;
    }
};

/// The element of `ins` that broadcasting puts at `index`.
graph_element broadcast_at(instruction_ref ins, const tensor_index& index) {
    graph_element found{ins, {index.end() - std::ssize(ins->dims()), index.end()}};
    for (std::size_t i = 0; i < found.index.size(); ++i)
        if (ins->dims()[i] == 1)
            found.index[i] = 0;
    return found;
}

/// True if `ins` is a view that has some elements more than once.
bool is_repeated(instruction_ref ins) {
    while (is_rearrangement(ins) || ins->is<op::convert>())
        ins = ins->input(0);
    return ins->is<op::multibroadcast>();
}

/// How a bound moves from one row to the next. The sum of two is that of their sum.
enum pace : std::uint8_t { stays, by_one_at_most, in_any_way };

/// `row` and `head` are symbols of the index.
int pace_of(graph_element at, const expr& row, const expr& head, std::size_t steps = 0) {
    at = at.before_views();
    if (std::ranges::none_of(at.index, [&](const expr& i) { return i.depends_on(row) || i.depends_on(head); }))
        return stays;
    if (counts_from_zero(at.ins))
        return linearize(at.index, at.ins->dims()) == row ? by_one_at_most : in_any_way;
    if (steps == 2 * most_steps)
        return in_any_way;
    const auto of_input = [&](std::size_t i) { return pace_of({at.ins->input(i), at.index}, row, head, steps + 1); };
    const auto& name = at.ins->name();
    if (at.ins->is<op::convert>() && size_of(at.ins->type()) >= sizeof(std::int32_t) && is_integer(at.ins->type()))
        return of_input(0);
    if (name == "min" || name == "max")
        return std::max(of_input(0), of_input(1));
    if (name == "add" || (name == "sub" && of_input(1) == stays))
        return of_input(0) + of_input(1);
    return in_any_way;
}

} // namespace

bool may_leave_gaps(const key_range& visible, const std::vector<expr>& score_dims) {
    if (visible.begin == nullptr || visible.end == nullptr)
        return false;
    const tensor_index score = index_symbols("#score", score_dims);
    const auto symbol = [&](std::size_t from_end) {
        const bool exists = from_end <= score.size() && !score[score.size() - from_end].is_constant();
        return exists ? score[score.size() - from_end] : expr::symbol("#none");
    };
    const auto pace_in = [&](instruction_ref bound) {
        return pace_of(broadcast_at(bound, score), symbol(2), symbol(3));
    };
    const auto [slower, faster] = std::minmax({pace_in(visible.begin), pace_in(visible.end)});
    return slower != stays && faster >= in_any_way;
}

instruction_ref unseen_keys(builder& b, const unmasked_scores& x, std::int64_t group) {
    std::vector<expr> wanted = x.scores->dims();
    const std::size_t rank = wanted.size();
    wanted[rank - 2] = std::exchange(wanted.back(), 1);
    if (x.hidden == nullptr)
        return b.broadcast(b.scalar(bool_type, 0), wanted);

    std::vector<expr> dims = op::join(std::vector<expr>(rank - x.hidden->dims().size(), 1), x.hidden->dims());
    const expr keys = dims.back();
    const std::int64_t sharing = group > 1 && dims[rank - 3] != 1 ? group : 1;
    // The rows of all heads that share their values come together.
    std::vector<expr> packed = dims;
    packed[rank - 2] = packed[rank - 2] * sharing;
    if (sharing > 1)
        packed[rank - 3] = packed[rank - 3] / sharing;
    instruction_ref unseen = b.reshape(x.hidden, packed);
    if (packed[rank - 2] != 1)
        unseen = b.add(op::reduce{op::reduce_kind::min, {-2}}, unseen);
    packed[rank - 2] = sharing;
    dims[rank - 2] = keys;
    dims.back() = 1;
    return b.broadcast(b.reshape(b.broadcast(unseen, packed), dims), wanted);
}

instruction_ref without_zeroing(builder& b, instruction_ref values, const unmasked_scores& x) {
    const tensor_index score = index_symbols("#score", x.scores->dims());
    graph_element at{values, score};
    at.index.end()[-2] = std::exchange(at.index.back(), expr::index("#column", values->dims().back()));
    std::vector<instruction_ref> steps;
    while (at.ins->name() != "where" && steps.size() < most_steps) {
        steps.push_back(at.ins);
        if (at.ins->is<op::convert>() && is_attention_type(at.ins->input(0)->type()))
            at.ins = at.ins->input(0);
        else if (!at.leave_view())
            return values;
    }
    if (at.ins->name() != "where")
        return values;
    const std::size_t zero = uniform_value(at.ins->input(1)) == 0 ? 1 : 2;
    const outcome zeroed = outcome{{at.ins->input(0), at.index}, zero == 1}.at_source();
    const bool is_hidden = std::ranges::any_of(x.hard_masks, [&](const unmasked_scores::hard_mask& mask) {
        return outcome{broadcast_at(mask.condition, score), mask.hides}.at_source() == zeroed;
    });
    instruction_ref bare = at.ins->input(3 - zero);
    // Heads that share their values would have to hide the same keys.
    const auto follows_head = [&](const expr& i) { return i.depends_on(score.end()[-3]); };
    const bool differs_in_group = score.size() > 2 && !score.end()[-3].is_constant() &&
                                  std::ranges::any_of(zeroed.condition.index, follows_head) && is_repeated(bare);
    if (uniform_value(at.ins->input(zero)) != 0 || !is_hidden || differs_in_group)
        return values;
    for (instruction_ref step : std::views::reverse(steps))
        bare = b.add(step->get_operator(), bare);
    return bare;
}

} // namespace ingot
