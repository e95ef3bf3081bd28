// A row is cut into groups of neighbours, and its best k elements lie in the k groups that have the best leaders: ahead
// of an element of any other group come those k leaders, as each is better, or as good and earlier. So one pass finds
// the leaders, and only they and the elements of k groups are sorted.
#include "targets/gpu/passes/top_selection.hpp"

#include "src/ops/ordering/ordering.hpp"
#include "src/ops/ordering/ordinal.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/term.hpp"
#include "targets/gpu/passes/split_rows.hpp"

#include <bit>
#include <cmath>

namespace ingot::passes {
namespace {

using op::term;

constexpr std::int64_t smallest_group = 4;

term keys_of(const term& x) { return is_float(x.type()) ? op::ordinal_of(x) : x; }

} // namespace

instruction_ref select_by_groups(builder& b, instruction_ref top) {
    const auto& how = top->as<op::topk_indices>();
    const std::vector<expr>& dims = top->input(0)->dims();
    const std::size_t axis = normalize_axis(how.axis, dims.size());
    if (!dims[axis].is_constant() || !how.k.is_constant() || how.k == 0 || top->input(0)->type() == bool_type)
        return nullptr;
    const std::int64_t length = dims[axis].constant();
    const std::int64_t k = how.k.constant();
    const auto size = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(std::sqrt(length / k))));
    if (length <= split_rows::sorted_in_block || size < smallest_group)
        return nullptr;

    const expr outer = product(op::sublist(dims, 0, axis));
    const expr inner = product(op::sublist(dims, axis + 1));
    const expr groups = ceil_div(expr{length}, size);
    const term x = term{b, top->input(0)}.reshaped({outer, length, inner});
    const auto taken = [&](const term& from, const term& places) {
        return term{b, b.add(make_op("gather_elements", {{"axis", 1}}), from.get(), places.get())};
    };
    // It fills the last group. An element that is as bad comes earlier, and so wins.
    const double worst = how.largest ? -HUGE_VAL : HUGE_VAL;
    const term leaders = keys_of(x)
                             .then(make_op("pad", {{"pads", std::vector<expr>{0, 0, 0, 0, groups * size - length, 0}},
                                                   {"value", worst}}))
                             .reshaped({outer, groups, size, inner})
                             .then(op::reduce{how.largest ? op::reduce_kind::max : op::reduce_kind::min, {2}})
                             .reshaped({outer, groups, inner});
    const term best = leaders.then(op::topk_indices{1, k, how.largest});
    // In the row's order, by which equal elements go.
    const term chosen = taken(best, best.then(op::topk_indices{1, k, false}));
    const term places =
        (chosen.reshaped({outer, k, 1, inner}) * expr{size} + op::positions(b, size).reshaped({size, 1}))
            .reshaped({outer, k * size, inner});
    const term keys = keys_of(taken(x, min(places, expr{length - 1})));
    const term candidates = where(places < expr{length}, keys, worst);
    return taken(places, candidates.then(op::topk_indices{1, k, how.largest})).reshaped(top->dims()).get();
}

} // namespace ingot::passes
