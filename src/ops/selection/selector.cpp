#include "src/ops/selection/selector.hpp"
#include "src/ops/ordering/ordering.hpp"
#include "src/ops/ordering/ordinal.hpp"
#include "src/ops/quantization.hpp"
#include "src/ops/selection/choices.hpp"
#include "src/ops/shape_rules.hpp"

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

/// Of boxes [count, 4], the lower ends along both axes and then the upper ends, as [4, count].
term box_ends(builder& b, const term& boxes, bool centered) {
    const term pairs{b, b.transpose(boxes.get(), {1, 0})};
    const term first = pairs.slice(0, 0, 2);
    const term second = pairs.slice(0, 2, 4);
    const term is_lower = equal(positions(b, 2), 0).placed_at(0, 3);
    const term ends = centered ? where(is_lower, first - second / 2, first + second / 2)
                               : where(is_lower, min(first, second), max(first, second));
    return ends.reshaped({4, boxes.dims()[0]});
}

/// The index along each of `dims` of row-major offsets.
std::vector<term> indices_of(const term& offset, const std::vector<expr>& dims) {
    std::vector<term> indices;
    term rest = offset;
    for (std::size_t d = 0; d + 1 < dims.size(); ++d) {
        const expr stride = product(sublist(dims, d + 1));
        indices.push_back(dims[d] == 1 ? offset * 0 : rest / stride);
        rest = dims[d] == 1 ? rest : rest - indices.back() * stride;
    }
    indices.push_back(rest);
    return indices;
}

} // namespace

term selector::true_positions(const term& mask) const {
    return mask.then(op::true_positions{sizes_.read(mask.to(int64_type).sum({0}))});
}

term selector::nonzero(const term& x) const {
    const term mask = x.to(bool_type);
    return stacked(*builder_, indices_of(true_positions(flat(mask)), mask.dims()), 0);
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

/// The candidates' keys order them by their image and class, which make a segment, and then from the best score down.
term selector::suppress(const scored_boxes& given) const {
    builder& b = *builder_;
    const std::vector<expr> dims{given.boxes.dims()[0], given.scores.dims()[1], given.boxes.dims()[1]};
    const term found = true_positions(flat(given.is_candidate.reshaped(dims)));
    const term segments = indices_of(found, {dims[0] * dims[1], dims[2]})[0];
    const term keys = segments * 0x1p32 - ordinal_of(flat(given.scores).gather(0, found)).to(int64_type);
    const term starts{b, b.add(search_sorted{0}, found.get(), (positions(b, dims[0] * dims[1]) * dims[2]).get())};

    const std::vector<term> index = indices_of(found, dims);
    const term boxes = given.boxes.reshaped({dims[0] * dims[2], 4}).gather(0, index[0] * dims[2] + index[2]);
    const term kept{b, b.add(suppress_by_key{given.most}, box_ends(b, boxes.to(float_type), given.centered).get(),
                             starts.get(), given.overlap_limit.get(), keys.get())};
    return stacked(b, indices_of(found.gather(0, kept.gather(0, true_positions(kept > -1))), dims), 1);
}

} // namespace ingot::op
