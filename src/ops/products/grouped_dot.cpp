#include "src/ir/op_registry.hpp"
#include "src/ops/ordering/ordering.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/term.hpp"

namespace ingot::op {
namespace {

/// The choices, ordered by their matrices into tiles of `height` slots. Each matrix starts a tile, so a few slots and
/// the last tiles are spare, and repeat other choices. All of it stays on the device.
struct routing {
    routing(builder& b, const term& chosen, const expr& groups, const expr& height) {
        const expr choices = chosen.dims()[0];
        const expr tiles = (choices + min(groups, choices) * (height - 1)) / height;
        // For each matrix, how many choices up to each one are for it.
        const term so_far =
            equal(positions(b, groups).placed_at(0, 2), chosen).to(int64_type).then(scan{scan_kind::sum, 1});
        const term slots = (so_far.slice(1, choices - 1, choices).sum({1}) + (height - 1)) / height * height;
        // With the slots of the earlier matrices, those counts ascend through the whole table.
        const term table = (so_far + slots.then(scan{scan_kind::sum, 0, true})).reshaped({groups * choices});
        const term used = table.slice(0, groups * choices - 1, groups * choices);
        const term last = min(positions(b, tiles * height) + 1, used);
        const term found = min(term{b, b.add(search_sorted{0}, table.get(), last.get())}, groups * choices - 1)
                               .reshaped({tiles, height});
        choice_in_slot = found % max(choices, 1);
        matrix_of_tile = found.slice(1, 0, 1).reshaped({tiles}) / max(choices, 1);
        slot_of_choice = table.gather(0, chosen * choices + positions(b, choices)) - 1;
    }

    term choice_in_slot = 0;
    term matrix_of_tile = 0;
    term slot_of_choice = 0;
};

/// Low tiles read a matrix more often, and high ones have more spare slots.
expr tile_height(const expr& choices, const expr& groups) {
    const expr usual = choices / max(groups, 1);
    return select(less(usual, 2), 1, max(min(usual / 32 * 16, 128), min(ceil_div(usual, 8) * 8, 32)));
}

/// (rows [M, K], matrices [groups, K, N], chosen [M, C]) gives [M, C, N]: each row times each matrix that it chose, as
/// in a mixture of experts.
struct grouped_dot {
    static constexpr std::string_view name = "grouped_dot";
    /// The matrices are [groups, N, K].
    bool transposed = false;
    /// The result has the operands' type, as that of a `dot` does. Otherwise it has the type in which it was summed.
    bool rounded = false;

    static auto reflect(auto& self) {
        return fields(field("transposed", self.transposed), field("rounded", self.rounded));
    }

    std::vector<expr> result_dims(const shape& rows, const shape& matrices, const shape& chosen) const {
        return {rows.dims()[0], chosen.dims()[1], matrices.dims()[transposed ? 1 : 2]};
    }

    shape compute_shape(const input_shapes& inputs) const {
        inputs.expect_count(3);
        const shape& rows = input_of(inputs, 0, type_class::floats);
        const shape& chosen = input_of(inputs, 2, type_class::integers);
        expect_same_type(inputs, 0, 1);
        expect_rank(inputs, 0, 2);
        expect_rank(inputs, 1, 3);
        expect_rank(inputs, 2, 2);
        inputs.require(equal(rows.dims()[1], inputs[1].dims()[transposed ? 2 : 1]), "the rows of ", rows,
                       " do not fit the matrices ", inputs[1]);
        inputs.require(equal(rows.dims()[0], chosen.dims()[0]), "the choices ", chosen, " must be for each row of ",
                       rows);
        return {rounded ? rows.type() : compute_type(rows.type()), result_dims(rows, inputs[1], chosen)};
    }

    /// Either way it reads only the chosen matrices, and stores no copy of them.
    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const std::vector<expr> result =
            result_dims(inputs[0]->get_shape(), inputs[1]->get_shape(), inputs[2]->get_shape());
        const expr height = tile_height(result[0] * result[1], inputs[1]->dims()[0]);
        const element_type type = inputs[0]->type();
        if (height != 1 && (rounded || compute_type(type) == type))
            return by_tiles(b, inputs, height).reshaped(result).get();
        const term sums = by_rows(b, inputs, result);
        return (rounded ? sums.to(type) : sums).get();
    }

    /// One batched product, of each tile of rows with its matrix.
    term by_tiles(builder& b, const input_refs& inputs, const expr& height) const {
        const expr groups = inputs[1]->dims()[0];
        const term given = term{b, inputs[2]}.reshaped({inputs[2]->get_shape().element_count()});
        // Looking each choice up in the list of matrices has it checked.
        const routing route{b, positions(b, groups).gather(0, given), groups, height};
        const term rows = term{b, inputs[0]}.gather(0, route.choice_in_slot / max(inputs[2]->dims()[1], 1));
        instruction_ref matrices = term{b, inputs[1]}.gather(0, route.matrix_of_tile).get();
        const term products{b, b.add(dot{}, rows.get(), transposed ? b.transpose(matrices, {0, 2, 1}) : matrices)};
        const std::vector<expr>& dims = products.dims();
        return products.reshaped({dims[0] * dims[1], dims[2]}).gather(0, route.slot_of_choice);
    }

    /// A sum for each choice, for so few that they seldom share a matrix.
    term by_rows(builder& b, const input_refs& inputs, const std::vector<expr>& result) const {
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
};

const op_registration registered{grouped_dot{}};

} // namespace
} // namespace ingot::op
