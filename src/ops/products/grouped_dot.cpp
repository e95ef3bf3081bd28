#include "src/ops/products/grouped_dot.hpp"

#include "src/ops/expansion.hpp"
#include "src/ops/ordering/ordering.hpp"

namespace ingot::op {
namespace {

const op_registration registered{grouped_dot{}, ragged_dot{}, gather_matrices{}};

term count_below(builder& b, const term& ascending, const term& values) {
    return {b, b.add(search_sorted{0}, ascending.get(), values.get())};
}

term group_of_rows(builder& b, const term& ends, const expr& rows) {
    return min(count_below(b, ends.to(int64_type), positions(b, rows) + 1), max(ends.dims()[0] - 1, 0));
}

/// A sum for each choice, for so few that they seldom share a matrix.
term sums_by_rows(builder& b, const input_refs& inputs, bool transposed, const std::vector<expr>& result) {
    const std::int64_t summed = transposed ? 3 : 2;
    const auto with_depth = [&](std::vector<expr> dims) {
        dims.insert(dims.begin() + summed, inputs[0]->dims()[1]);
        return dims;
    };
    const term rows{b, widen(b, inputs[0])};
    const term matrices{b, widen(b, b.add(gather{0}, inputs[1], inputs[2]))};
    const term products = rows.reshaped(with_depth({result[0], 1, 1})) * matrices.reshaped(with_depth(result));
    return products.sum({summed}).reshaped(result);
}

} // namespace

expr routing::height_for(const expr& choices, const expr& groups) {
    const expr usual = choices / max(groups, 1);
    return select(less(usual, 2), 1, max(min(usual / 32 * 16, 128), min(ceil_div(usual, 8) * 8, 32)));
}

routing routing::of_ends(builder& b, const term& ends, const expr& rows, const expr& height) {
    const expr groups = ends.dims()[0];
    const expr tiles = (rows + min(groups, rows) * (height - 1)) / height;
    // Whatever the ends are, every index stays in range.
    const term inner = clamp(ends.to(int64_type).slice(0, 0, -1), 0, rows);
    const term starts = inner.then(pad{{1, 0}}).reshaped({groups});
    const term counts = max(((inner - rows).then(pad{{0, 1}}) + rows).reshaped({groups}) - starts, 0);
    const term own_tiles = (counts + (height - 1)) / height;
    const term tile_ends = own_tiles.then(scan{scan_kind::sum, 0});

    routing route{.height = height, .shifts = (tile_ends - own_tiles) * height - starts};
    route.used_tiles = tile_ends.slice(0, groups - 1, groups).reshaped({1});
    route.matrix_of_tile =
        min(count_below(b, tile_ends, min(positions(b, tiles) + 1, route.used_tiles)), max(groups - 1, 0));
    const term slots = positions(b, tiles).placed_at(0, 2) * height + positions(b, height);
    route.choice_in_slot =
        clamp(slots - route.shifts.gather(0, route.matrix_of_tile).placed_at(0, 2), 0, max(rows - 1, 0))
            .reshaped({tiles * height});
    route.slot_of_choice =
        clamp(positions(b, rows) + route.shifts.gather(0, group_of_rows(b, ends, rows)), 0, max(tiles * height - 1, 0));
    return route;
}

routing routing::of_choices(builder& b, const term& chosen, const expr& groups, const expr& height) {
    const expr choices = chosen.get()->get_shape().element_count();
    // Looking each choice up in the list of matrices has it checked.
    const term matrix = positions(b, groups).gather(0, chosen.reshaped({choices}));
    const term order = matrix.then(topk_indices{0, choices, false});
    // Each choice finds its place in the order by a key that no other has.
    const term sorted = matrix.gather(0, order) * choices + order;
    routing route = of_ends(b, count_below(b, sorted, (positions(b, groups) + 1) * choices), choices, height);
    route.choice_in_slot = order.gather(0, route.choice_in_slot);
    route.slot_of_choice =
        count_below(b, sorted, matrix * choices + positions(b, choices)) + route.shifts.gather(0, matrix);
    return route;
}

term routing::multiply(builder& b, const term& rows, instruction_ref matrices, bool transposed,
                       bool skips_tiles) const {
    const expr tiles = matrix_of_tile.dims()[0];
    instruction_ref chosen = skips_tiles ? b.add(gather_matrices{}, matrices, matrix_of_tile.get(), used_tiles.get())
                                         : b.add(gather{0}, matrices, matrix_of_tile.get());
    const term products{b, b.add(dot{}, rows.reshaped({tiles, height, rows.dims()[1]}).get(),
                                 transposed ? b.transpose(chosen, {0, 2, 1}) : chosen)};
    return products.reshaped({tiles * height, products.dims()[2]});
}

shape grouped_dot::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(3);
    const shape& rows = input_of(inputs, 0, type_class::floats);
    const shape& chosen = input_of(inputs, 2, type_class::integers);
    expect_same_type(inputs, 0, 1);
    expect_rank(inputs, 0, 2);
    expect_rank(inputs, 1, 3);
    expect_rank(inputs, 2, 2);
    inputs.require(equal(rows.dims()[1], inputs[1].dims()[transposed ? 2 : 1]), "the rows of ", rows,
                   " do not fit the matrices ", inputs[1]);
    inputs.require(equal(rows.dims()[0], chosen.dims()[0]), "the choices ", chosen, " must be for each row of ", rows);
    return {rounded ? rows.type() : compute_type(rows.type()),
            {rows.dims()[0], chosen.dims()[1], inputs[1].dims()[transposed ? 1 : 2]}};
}

instruction_ref grouped_dot::decompose(builder& b, const input_refs& inputs) const {
    const std::vector<expr> result = compute_shape(shapes_of(inputs)).dims();
    const expr groups = inputs[1]->dims()[0];
    const expr height = routing::height_for(result[0] * result[1], groups);
    const element_type type = inputs[0]->type();
    if (height == 1 || (!rounded && compute_type(type) != type)) {
        const term sums = sums_by_rows(b, inputs, transposed, result);
        return (rounded ? sums.to(type) : sums).get();
    }
    const routing route = routing::of_choices(b, {b, inputs[2]}, groups, height);
    const term rows = term{b, inputs[0]}.gather(0, route.choice_in_slot / max(result[1], 1));
    return route.multiply(b, rows, inputs[1], transposed, false).gather(0, route.slot_of_choice).reshaped(result).get();
}

shape ragged_dot::compute_shape(const input_shapes& inputs) {
    inputs.expect_count(3);
    const shape& rows = input_of(inputs, 0, type_class::floats);
    const shape& ends = input_of(inputs, 2, type_class::integers);
    expect_same_type(inputs, 0, 1);
    expect_rank(inputs, 0, 2);
    expect_rank(inputs, 1, 3);
    expect_rank(inputs, 2, 1);
    inputs.require(equal(rows.dims()[1], inputs[1].dims()[1]), "the rows of ", rows, " do not fit the matrices ",
                   inputs[1]);
    inputs.require(both(equal(ends.dims()[0], inputs[1].dims()[0]), less(0, ends.dims()[0])), "the ends ", ends,
                   " must be one for each of ", inputs[1], ", and at least one");
    return rows.with_dims({rows.dims()[0], inputs[1].dims()[2]});
}

instruction_ref ragged_dot::decompose(builder& b, const input_refs& inputs) {
    const expr rows = inputs[0]->dims()[0];
    const term chosen = group_of_rows(b, {b, inputs[2]}, rows).reshaped({rows, 1});
    return b.reshape(b.add(grouped_dot{.rounded = true}, inputs[0], inputs[1], chosen.get()),
                     {rows, inputs[1]->dims()[2]});
}

shape gather_matrices::compute_shape(const input_shapes& inputs) {
    inputs.expect_count(3);
    expect_rank(inputs, 0, 3);
    expect_rank(inputs, 1, 1);
    if (inputs[2] != shape{int64_type, {1}})
        fail("the number of used matrices is ", inputs[2], " but must be int64[1]");
    return gather{0}.compute_shape(input_shapes{{inputs[0], inputs[1]}});
}

argument gather_matrices::evaluate(const shape& output, const input_values& inputs) {
    return gather{0}.evaluate(output, inputs);
}

index_map gather_matrices::source_of(const index_query& query) { return gather{0}.source_of(query); }

} // namespace ingot::op
