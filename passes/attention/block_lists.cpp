#include "passes/attention/block_lists.hpp"

#include "passes/analysis/graph_element.hpp"
#include "passes/analysis/graph_facts.hpp"
#include "src/ops/attention/fused_attention.hpp"
#include "src/ops/ordering/ordering.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/term.hpp"

#include <algorithm>

namespace ingot {
namespace {

using op::positions;
using op::reduce_kind;
using op::term;

constexpr std::int64_t block = op::attention::block_size;
constexpr int deepest = 6;

bool is_connective(instruction_ref x) {
    return x->name() == "not" || x->name() == "logical_and" || x->name() == "logical_or";
}

/// The longest aligned run along an axis, up to a block, in which a view repeats one element.
std::int64_t repeats_along(instruction_ref x, std::size_t axis) {
    std::int64_t length = block;
    for (; length > 1; length /= 2) {
        const expr member = expr::index("#member", length);
        graph_element at{x, index_symbols("#score", x->dims())};
        at.index[axis] = expr::index("#run", ceil_div(x->dims()[axis], length)) * length + member;
        while (at.leave_view())
            if (std::ranges::none_of(at.index, [&](const expr& each) { return each.depends_on(member); }))
                return length;
    }
    return length;
}

/// Reduces every `step`th element of each block along an axis. A last block that is short repeats its last element.
term over_blocks(builder& b, const term& x, std::size_t axis, std::int64_t step, reduce_kind kind) {
    std::vector<expr> dims = x.dims();
    const expr length = std::exchange(dims[axis], ceil_div(dims[axis], block));
    if (length == 1)
        return x;
    const term places = positions(b, dims[axis]).placed_at(0, 2) * block + positions(b, block / step) * expr{step};
    const term samples = x.gather(axis, min(places, length - 1));
    return (step == block ? samples : samples.then(op::reduce{kind, {static_cast<std::int64_t>(axis) + 1}}))
        .reshaped(dims);
}

} // namespace

std::optional<std::array<std::int64_t, 2>> block_lists::cell_of(instruction_ref condition) const {
    constexpr std::int64_t least = 16;
    const std::vector<expr>& dims = condition->dims();
    if (dims.size() < 2 || dims.back() != dims_.back() || (dims.end()[-2] != 1 && dims.end()[-2] != dims_.end()[-2]))
        return std::nullopt;
    const std::array cell{dims.end()[-2] == 1 ? block : repeats_along(condition, dims.size() - 2),
                          repeats_along(condition, dims.size() - 1)};
    return std::ranges::min(cell) >= least ? std::optional{cell} : std::nullopt;
}

bool block_lists::has_table(instruction_ref condition, int depth) const {
    condition = before_broadcast(condition);
    if (is_connective(condition) && depth < deepest)
        return std::ranges::any_of(condition->inputs(), [&](instruction_ref x) { return has_table(x, depth + 1); });
    return dims_.back().range().high > 2 * block && cell_of(condition);
}

block_flags block_lists::of_condition(instruction_ref condition, int depth) const {
    builder& b = *builder_;
    condition = before_broadcast(condition);
    if (is_connective(condition) && depth < deepest) {
        const block_flags first = of_condition(condition->input(0), depth + 1);
        if (condition->name() == "not")
            return negated(first);
        const block_flags second = of_condition(condition->input(1), depth + 1);
        return {b.elementwise(condition->name(), {first.somewhere, second.somewhere}),
                b.elementwise(condition->name(), {first.everywhere, second.everywhere})};
    }
    const auto cell = cell_of(condition);
    if (!cell)
        return unknown();
    const auto reduced = [&](reduce_kind kind) {
        const std::size_t rank = condition->dims().size();
        const term rows = over_blocks(b, {b, condition}, rank - 2, (*cell)[0], kind);
        return over_blocks(b, rows, rank - 1, (*cell)[1], kind).get();
    };
    return {reduced(reduce_kind::max), reduced(reduce_kind::min)};
}

block_flags block_lists::of_range(const key_range& range) const {
    builder& b = *builder_;
    const term first = positions(b, ceil_div(dims_.back(), block)) * block;
    const term is_seen = max(term{b, range.begin}, first) < min(term{b, range.end}, first + block);
    return {over_blocks(b, is_seen, is_seen.dims().size() - 2, 1, reduce_kind::max).get(), unknown().everywhere};
}

block_flags block_lists::unknown() const { return {builder_->scalar(bool_type, 1), builder_->scalar(bool_type, 0)}; }

block_flags block_lists::both(const block_flags& a, const block_flags& b) const {
    return {builder_->elementwise("logical_and", {a.somewhere, b.somewhere}),
            builder_->elementwise("logical_and", {a.everywhere, b.everywhere})};
}

block_flags block_lists::negated(const block_flags& x) const {
    return {builder_->elementwise("not", {x.everywhere}), builder_->elementwise("not", {x.somewhere})};
}

std::vector<instruction_ref> block_lists::inputs(const block_flags& shown, std::int64_t group) const {
    builder& b = *builder_;
    const std::size_t rank = dims_.size();
    const auto last = static_cast<std::int64_t>(rank) - 1;
    const expr count = ceil_div(dims_.back(), block);
    std::vector<expr> dims(rank, 1);
    dims.back() = count;
    dims = broadcast_dims(dims, broadcast_dims(shown.somewhere->dims(), shown.everywhere->dims()));
    const auto for_group = [&](instruction_ref flags, reduce_kind kind) {
        const term each = term{b, flags}.broadcast(dims);
        if (group == 1 || dims[rank - 3] == 1)
            return each.to(int64_type);
        std::vector<expr> packed = dims;
        packed[rank - 3] = dims[rank - 3] / group;
        packed.insert(packed.end() - 2, group);
        return each.reshaped(packed).then(op::reduce{kind, {last - 1}}).broadcast(packed).reshaped(dims).to(int64_type);
    };
    const term ends = for_group(shown.somewhere, reduce_kind::max).then(op::scan{op::scan_kind::sum, last});
    instruction_ref ordinals = (positions(b, count) + 1).broadcast(dims).get();
    const term listed = min(term{b, b.add(op::search_sorted{last}, ends.get(), ordinals)}, count - 1);
    const term is_plain{b, b.add(make_op("gather_elements", {{"axis", last}}),
                                 for_group(shown.everywhere, reduce_kind::min).get(), listed.get())};
    std::vector<expr> all = dims_;
    all[rank - 2] = ceil_div(all[rank - 2], block);
    all.back() = count;
    return {(listed * 2 + is_plain).to(int32_type).broadcast(all).get(), ends.to(int32_type).broadcast(all).get()};
}

} // namespace ingot
