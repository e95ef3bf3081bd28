#pragma once

#include "src/ops/term.hpp"

/// The products of a mixture of experts.
namespace ingot::op {

/// (rows [M, K], matrices [groups, K, N], chosen [M, C]) gives [M, C, N]: each row times each matrix that it chose.
struct grouped_dot {
    static constexpr std::string_view name = "grouped_dot";
    /// The matrices are [groups, N, K].
    bool transposed = false;
    /// The result has the operands' type, as that of a `dot` does. Otherwise it has the type in which it was summed.
    bool rounded = false;

    static auto reflect(auto& self) {
        return fields(field("transposed", self.transposed), field("rounded", self.rounded));
    }
    shape compute_shape(const input_shapes& inputs) const;
    /// Either way it reads only the chosen matrices, and stores no copy of them.
    instruction_ref decompose(builder& b, const input_refs& inputs) const;
};

/// (rows [M, K], matrices [groups, K, N], ascending ends [groups]) gives [M, N]: the rows from one end up to the next
/// times that group's matrix. The last group takes all rows that remain.
struct ragged_dot {
    static constexpr std::string_view name = "ragged_dot";

    static shape compute_shape(const input_shapes& inputs);
    static instruction_ref decompose(builder& b, const input_refs& inputs);
};

/// (matrices, indices [count], used [1]): a `gather` along the first axis, with a promise. Where it is the right
/// operand of a product, nothing needs the results from batch number `used` on, so a kernel may leave them out.
struct gather_matrices {
    static constexpr std::string_view name = "gather_matrices";

    static shape compute_shape(const input_shapes& inputs);
    static argument evaluate(const shape& output, const input_values& inputs);
    static index_map source_of(const index_query& query);
};

/// The choices, ordered by their matrices into tiles of `height` slots. Each matrix starts a tile, so a few slots and
/// the last tiles are spare, and repeat other choices. All of it stays on the device.
struct routing {
    /// For rows that lie in order, as a `ragged_dot` has them.
    static routing of_ends(builder& b, const term& ends, const expr& rows, const expr& height);
    static routing of_choices(builder& b, const term& chosen, const expr& groups, const expr& height);
    /// Low tiles read a matrix more often, and high ones have more spare slots. Gives 1 where tiles do not pay.
    static expr height_for(const expr& choices, const expr& groups);

    /// One batched product, of each tile of rows [slots, K] with its matrix [K, N]. Gives [slots, N].
    term multiply(builder& b, const term& rows, instruction_ref matrices, bool transposed, bool skips_tiles) const;

    expr height;
    /// [slots].
    term choice_in_slot = 0;
    term slot_of_choice = 0;
    term matrix_of_tile = 0;
    term used_tiles = 0;
    /// For each matrix, how far its first slot is ahead of its first place in the order.
    term shifts = 0;
};

} // namespace ingot::op
