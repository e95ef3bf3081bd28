#include "src/ops/selection/selector.hpp"
#include "src/ops/ordering/ordering.hpp"
#include "src/ops/shape_rules.hpp"

#include <cmath>

namespace ingot::op {

namespace {

term flat(const term& x) { return x.reshaped({product(x.dims())}); }
term both(const term& a, const term& b) { return term::call("logical_and", {a, b}); }
term negated(const term& x) { return term::call("not", {x}); }
term largest_along(const term& x, std::int64_t axis) { return x.then(reduce{reduce_kind::max, {axis}}); }

term stacked(builder& b, const std::vector<term>& lists, std::size_t axis) {
    input_refs parts;
    for (const term& list : lists)
        parts.push_back(
            list.reshaped(axis == 0 ? std::vector<expr>{1, list.dims()[0]} : std::vector<expr>{list.dims()[0], 1})
                .get());
    return {b, b.add(concat{static_cast<std::int64_t>(axis)}, parts)};
}

term sorting_order(const term& list) { return list.then(make_op("argsort", {{"axis", 0}})); }

/// The boxes as [batch, 1, boxes] of their lower ends along both axes, then their upper ends.
std::vector<term> box_ends(const scored_boxes& given) {
    const term boxes = given.boxes.to(float_type);
    const std::vector<expr> dims{boxes.dims()[0], 1, boxes.dims()[1]};
    const auto part = [&](int k) { return boxes.reshaped({dims[0], dims[2], 4}).slice(2, k, k + 1).reshaped(dims); };
    if (given.centered)
        return {part(0) - part(2) / 2, part(1) - part(3) / 2, part(0) + part(2) / 2, part(1) + part(3) / 2};
    return {min(part(0), part(2)), min(part(1), part(3)), max(part(0), part(2)), max(part(1), part(3))};
}

term area_of(const std::vector<term>& ends) { return (ends[2] - ends[0]) * (ends[3] - ends[1]); }

term overlap_ratio(const std::vector<term>& a, const std::vector<term>& b) {
    const auto shared_along = [&](std::size_t k) { return max(min(a[k + 2], b[k + 2]) - max(a[k], b[k]), 0); };
    const term shared = shared_along(0) * shared_along(1);
    return where(shared > 0, shared / (area_of(a) + area_of(b) - shared), 0);
}

} // namespace

term selector::true_positions(const term& mask) const {
    builder& b = *builder_;
    const term so_far = mask.to(int64_type).then(scan{});
    const term last = term{b, b.add(pad{{1, 0}}, so_far.get())}.slice(0, mask.dims()[0], mask.dims()[0] + 1);
    const expr count = sizes_.read(last.reshaped({1}));
    return {b, b.add(search_sorted{0}, so_far.get(), (positions(b, count) + 1).get())};
}

std::vector<term> selector::true_indices(const term& mask) const {
    const term offset = true_positions(flat(mask));
    std::vector<term> indices;
    for (std::size_t d = 0; d < mask.dims().size(); ++d)
        indices.push_back(offset / product(sublist(mask.dims(), d + 1)) % mask.dims()[d]);
    return indices;
}

term selector::nonzero(const term& x) const {
    const term mask = x.to(bool_type);
    return stacked(*builder_, true_indices(mask.dims().empty() ? flat(mask) : mask), 0);
}

/// The order of a matrix's rows as a dictionary has it: one stable sort for each column, from the last to the first.
term selector::row_order(const term& rows) const {
    builder& b = *builder_;
    const expr count = rows.dims()[0];
    if (rows.dims()[1] == 1)
        return sorting_order(rows.reshaped({count}));
    loop_builder loop{b, sizes_.name("column"), rows.dims()[1], origin_};
    const term order{loop, loop.carry(positions(b, count).get())};
    const term column{loop, loop.item(rows.get(), 1, true)};
    return {b, loop.finish({order.gather(0, sorting_order(column.gather(0, order))).get()}, {}).at(0)};
}

input_refs selector::unique(const term& input, std::optional<std::int64_t> along, bool sorted) const {
    builder& b = *builder_;
    const term x = along ? input : flat(input);
    const std::size_t axis = normalize_axis(along.value_or(0), x.dims().size());
    const expr length = x.dims()[axis];
    const integer_list axis_first = join(integer_list{static_cast<std::int64_t>(axis)}, axes_between(0, axis),
                                         axes_between(axis + 1, x.dims().size()));
    const term turned{b, b.transpose(x.get(), axis_first)};
    const term rows = turned.reshaped({length, product(sublist(turned.dims(), 1))});

    const term order = row_order(rows);
    const term place = positions(b, length);
    const term own = rows.gather(0, order);
    const term before = rows.gather(0, order.gather(0, max(place - 1, 0)));
    term same = equal(own, before);
    if (is_float(x.type()))
        same = same | both(term::call("isnan", {own}), term::call("isnan", {before}));
    const term is_first = largest_along(negated(same), 1).reshaped({length}) | equal(place, 0);

    const term starts = true_positions(is_first);
    const expr count = starts.dims()[0];
    const term ends = starts.gather(0, min(positions(b, count) + 1, count - 1));
    term first = order.gather(0, starts);
    term counts = where(equal(positions(b, count), count - 1), length, ends) - starts;
    term groups = (is_first.to(int64_type).then(scan{}) - 1).gather(0, sorting_order(order));
    if (!sorted) {
        const term as_met = sorting_order(first);
        first = first.gather(0, as_met);
        counts = counts.gather(0, as_met);
        groups = sorting_order(as_met).gather(0, groups);
    }
    return {x.gather(axis, first).get(), first.get(), groups.get(), counts.get()};
}

/// Each iteration takes the best box that is left of every class and image, and drops those that overlap it.
term selector::suppress(const scored_boxes& given) const {
    builder& b = *builder_;
    const std::vector<term> ends = box_ends(given);
    const std::vector<expr> dims{ends[0].dims()[0], given.scores.dims()[1], ends[0].dims()[2]};
    const term scores = given.scores.reshaped(dims);
    const term candidates = given.is_candidate.reshaped(dims);
    const auto any_of = [](const term& mask) { return largest_along(flat(mask), 0).reshaped({}).get(); };

    loop_builder loop{b, sizes_.name("kept"), min(given.most, dims[2]), origin_};
    const auto inside = [&](const term& x) { return term{loop, loop.capture(x.get())}; };
    loop.carry_condition(any_of(candidates));
    const term is_left{loop, loop.carry(candidates.get())};
    const term place = positions(loop, dims[2]);
    const term best = largest_along(where(is_left, inside(scores), -HUGE_VAL), 2);
    // Of equal scores the first wins. With nothing left, that is one past the last.
    const term chosen =
        where(both(is_left, negated(inside(scores) < best)), place, dims[2]).then(reduce{reduce_kind::min, {2}});
    std::vector<term> all;
    std::vector<term> taken;
    for (const term& end : ends) {
        all.push_back(inside(end));
        taken.emplace_back(loop, loop.add(make_op("gather_elements", {{"axis", 2}}), all.back().broadcast(dims).get(),
                                          min(chosen, dims[2] - 1).get()));
    }
    const term still_left =
        both(is_left, negated(equal(place, chosen) | (overlap_ratio(all, taken) > inside(given.overlap_limit))));
    const input_refs results =
        loop.finish({any_of(still_left), still_left.get()}, {chosen.reshaped({dims[0], dims[1]}).get()});

    const term kept{b, b.transpose(results.at(2), {1, 2, 0})};
    std::vector<term> index = true_indices(kept < dims[2]);
    index[2] = flat(kept).gather(0, (index[0] * dims[1] + index[1]) * kept.dims()[2] + index[2]);
    return stacked(b, index, 1);
}

} // namespace ingot::op
