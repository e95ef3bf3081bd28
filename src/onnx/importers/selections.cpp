// The ops whose results' sizes depend on data. Kernels count, the host reads the count, and kernels gather that many.

#include "src/onnx/term.hpp"
#include "src/ops/control_flow.hpp"
#include "src/ops/ordering/ordering.hpp"
#include "src/ops/shape_rules.hpp"

#include <cmath>

namespace ingot::onnx {
namespace {

using op::join;
using op::sublist;

term flat(const term& x) { return x.reshaped({product(x.dims())}); }
term both(const term& a, const term& b) { return term::call("logical_and", {a, b}); }
term negated(const term& x) { return term::call("not", {x}); }
term largest_along(const term& x, std::int64_t axis) { return x.then(op::reduce{op::reduce_kind::max, {axis}}); }

/// The positions of the elements of a list of bools that are true.
term true_positions(node& n, const term& mask) {
    const term so_far = mask.to(int64_type).then(op::scan{});
    const term last = term{n, n.add(op::pad{{1, 0}}, so_far.get())}.slice(0, mask.dims()[0], mask.dims()[0] + 1);
    const expr count = n.read_lengths(last.reshaped({1}).get()).at(0);
    return {n, n.add(op::search_sorted{0}, so_far.get(), (positions(n, count) + 1).get())};
}

/// The index along each axis of the true elements, in row-major order.
std::vector<term> true_indices(node& n, const term& mask) {
    const term offset = true_positions(n, flat(mask));
    std::vector<term> indices;
    for (std::size_t d = 0; d < mask.dims().size(); ++d)
        indices.push_back(offset / product(sublist(mask.dims(), d + 1)) % mask.dims()[d]);
    return indices;
}

instruction_ref stacked(node& n, const std::vector<term>& lists, std::size_t axis) {
    op::input_refs parts;
    for (const term& list : lists)
        parts.push_back(
            list.reshaped(axis == 0 ? std::vector<expr>{1, list.dims()[0]} : std::vector<expr>{list.dims()[0], 1})
                .get());
    return n.add(op::concat{static_cast<std::int64_t>(axis)}, parts);
}

/// A scalar counts as a list of one, as in ONNX Runtime.
instruction_ref import_non_zero(node& n) {
    const term mask = input_term(n, 0).to(bool_type);
    return stacked(n, true_indices(n, mask.dims().empty() ? flat(mask) : mask), 0);
}

term import_compress(node& n) {
    const std::optional<std::int64_t> given = n.find<std::int64_t>("axis");
    const term x = given ? input_term(n, 0) : flat(input_term(n, 0));
    const std::size_t axis = normalize_axis(given.value_or(0), x.dims().size());
    const term condition = term{n, n.input_of_rank(1, 1)}.to(bool_type);
    return x.gather(axis, true_positions(n, condition.slice(0, 0, min(x.dims()[axis], condition.dims()[0]))));
}

term sorting_order(const term& list) { return list.then(make_op("argsort", {{"axis", 0}})); }

/// The order of a matrix's rows as a dictionary has it: one stable sort for each column, from the last to the first.
term row_order(node& n, const term& rows) {
    const expr count = rows.dims()[0];
    if (rows.dims()[1] == 1)
        return sorting_order(rows.reshaped({count}));
    op::loop_builder loop{n, n.new_size("column"), rows.dims()[1], n.source().name};
    const term order{loop, loop.carry(positions(n, count).get())};
    const term column{loop, loop.item(rows.get(), 1, true)};
    return {n, loop.finish({order.gather(0, sorting_order(column.gather(0, order))).get()}, {}).at(0)};
}

outputs import_unique(node& n) {
    const std::optional<std::int64_t> given = n.find<std::int64_t>("axis");
    const term x = given ? input_term(n, 0) : flat(input_term(n, 0));
    const std::size_t axis = normalize_axis(given.value_or(0), x.dims().size());
    const expr length = x.dims()[axis];
    const integer_list axis_first = join(integer_list{static_cast<std::int64_t>(axis)}, op::axes_between(0, axis),
                                         op::axes_between(axis + 1, x.dims().size()));
    const term turned{n, n.transpose(x.get(), axis_first)};
    const term rows = turned.reshaped({length, product(sublist(turned.dims(), 1))});

    const term order = row_order(n, rows);
    const term place = positions(n, length);
    const term own = rows.gather(0, order);
    const term before = rows.gather(0, order.gather(0, max(place - 1, 0)));
    term same = equal(own, before);
    if (is_float(x.type()))
        same = same | both(term::call("isnan", {own}), term::call("isnan", {before}));
    const term is_first = largest_along(negated(same), 1).reshaped({length}) | equal(place, 0);

    const term starts = true_positions(n, is_first);
    const expr count = starts.dims()[0];
    const term ends = starts.gather(0, min(positions(n, count) + 1, count - 1));
    term first = order.gather(0, starts);
    term counts = where(equal(positions(n, count), count - 1), length, ends) - starts;
    term groups = (is_first.to(int64_type).then(op::scan{}) - 1).gather(0, sorting_order(order));
    if (!n.flag("sorted", true)) {
        const term as_met = sorting_order(first);
        first = first.gather(0, as_met);
        counts = counts.gather(0, as_met);
        groups = sorting_order(as_met).gather(0, groups);
    }
    return op::input_refs{x.gather(axis, first).get(), first.get(), groups.get(), counts.get()};
}

/// The boxes as [batch, 1, boxes] of their lower ends along both axes, then their upper ends.
std::vector<term> box_ends(node& n) {
    const term boxes = term{n, n.input_of_rank(0, 3)}.to(float_type);
    const std::vector<expr> dims{boxes.dims()[0], 1, boxes.dims()[1]};
    const auto part = [&](int k) { return boxes.reshaped({dims[0], dims[2], 4}).slice(2, k, k + 1).reshaped(dims); };
    if (n.flag("center_point_box"))
        return {part(0) - part(2) / 2, part(1) - part(3) / 2, part(0) + part(2) / 2, part(1) + part(3) / 2};
    return {min(part(0), part(2)), min(part(1), part(3)), max(part(0), part(2)), max(part(1), part(3))};
}

term area_of(const std::vector<term>& ends) { return (ends[2] - ends[0]) * (ends[3] - ends[1]); }

term overlap_ratio(const std::vector<term>& a, const std::vector<term>& b) {
    const auto shared_along = [&](std::size_t k) { return max(min(a[k + 2], b[k + 2]) - max(a[k], b[k]), 0); };
    const term shared = shared_along(0) * shared_along(1);
    return where(shared > 0, shared / (area_of(a) + area_of(b) - shared), 0);
}

/// Each iteration takes the best box that is left of every class and image, and drops those that overlap it.
instruction_ref import_non_max_suppression(node& n) {
    const std::vector<term> ends = box_ends(n);
    const term given = term{n, n.input_of_rank(1, 3)}.to(float_type);
    const std::vector<expr> dims{ends[0].dims()[0], given.dims()[1], ends[0].dims()[2]};
    const term scores = given.reshaped(dims);
    const auto scalar = [&](std::size_t i) { return input_term(n, i).to(float_type).reshaped({}); };
    const term overlap_limit = n.has_input(3) ? scalar(3) : term{n, n.scalar(float_type, 0)};
    const term candidates = n.has_input(4) ? scores > scalar(4) : term{n, n.scalar(bool_type, 1)}.broadcast(dims);
    const auto any_of = [](const term& mask) { return largest_along(flat(mask), 0).reshaped({}).get(); };

    op::loop_builder loop{n, n.new_size("kept"), min(n.has_input(2) ? n.size(2) : 0, dims[2]), n.source().name};
    const auto inside = [&](const term& x) { return term{loop, loop.capture(x.get())}; };
    loop.carry_condition(any_of(candidates));
    const term is_left{loop, loop.carry(candidates.get())};
    const term place = positions(loop, dims[2]);
    const term best = largest_along(where(is_left, inside(scores), -HUGE_VAL), 2);
    // Of equal scores the first wins. With nothing left, that is one past the last.
    const term chosen = where(both(is_left, negated(inside(scores) < best)), place, dims[2])
                            .then(op::reduce{op::reduce_kind::min, {2}});
    std::vector<term> all;
    std::vector<term> taken;
    for (const term& end : ends) {
        all.push_back(inside(end));
        taken.emplace_back(loop, loop.add(make_op("gather_elements", {{"axis", 2}}), all.back().broadcast(dims).get(),
                                          min(chosen, dims[2] - 1).get()));
    }
    const term still_left =
        both(is_left, negated(equal(place, chosen) | (overlap_ratio(all, taken) > inside(overlap_limit))));
    const op::input_refs results =
        loop.finish({any_of(still_left), still_left.get()}, {chosen.reshaped({dims[0], dims[1]}).get()});

    const term kept{n, n.transpose(results.at(2), {1, 2, 0})};
    std::vector<term> index = true_indices(n, kept < dims[2]);
    index[2] = flat(kept).gather(0, (index[0] * dims[1] + index[1]) * kept.dims()[2] + index[2]);
    return stacked(n, index, 1);
}

const importer_registration registered{
    {"Compress", import_compress},
    {"NonMaxSuppression", import_non_max_suppression},
    {"NonZero", import_non_zero},
    {"Unique", import_unique},
};

} // namespace
} // namespace ingot::onnx
