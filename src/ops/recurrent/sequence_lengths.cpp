// The ops that align the steps of sequences of unequal lengths. Each takes (x [steps, ...], lengths [batch]).

#include "src/ops/expansion.hpp"

namespace ingot::op {
namespace {

void expect_steps_and_lengths(const input_shapes& inputs, std::size_t rank) {
    inputs.expect_count(2);
    expect_rank(inputs, 0, rank);
    expect_rank(inputs, 1, 1);
    inputs.require(equal(input_of(inputs, 1, type_class::integers).dims()[0], inputs[0].dims()[rank - 2]),
                   "the lengths ", inputs[1], " must be one for each batch entry of ", inputs[0]);
}

/// The lengths as [batch, 1].
term lengths_of(builder& b, const input_refs& inputs) { return term{b, inputs[1]}.to(int64_type).placed_at(0, 2); }

/// The elements of `x` at these steps, of which the result has `count`.
term at_steps(builder& b, instruction_ref x, const term& steps, const expr& count) {
    const std::vector<expr> dims = join(std::vector{count}, sublist(x->dims(), 1));
    return {b, b.add(make_op("gather_elements", {{"axis", 0}}), x, steps.broadcast(dims).get())};
}

/// Moves each sequence of [steps, batch, inputs] to the end, with zeros ahead of it.
struct shift_sequence {
    static constexpr std::string_view name = "rnn_var_sl_shift_sequence";

    static void check(const input_shapes& inputs) { expect_steps_and_lengths(inputs, 3); }

    static instruction_ref decompose(builder& b, const input_refs& inputs) {
        const expr steps = inputs[0]->dims()[0];
        const term source = positions(b, steps).placed_at(0, 3) - (steps - lengths_of(b, inputs));
        return where(source < 0, 0, at_steps(b, inputs[0], max(source, 0), steps)).get();
    }
};

/// What the ops on [steps, directions, batch, hidden] share.
struct over_directions {
    std::string direction = "forward";

    void check(const input_shapes& inputs) const {
        expect_choice("direction", direction, {"forward", "reverse", "bidirectional"});
        expect_steps_and_lengths(inputs, 4);
    }

    term is_backwards(builder& b, instruction_ref x) const {
        return positions(b, x->dims()[1]).placed_at(0, 3) > (direction == "reverse" ? -1.0 : 0.0);
    }
};

/// Moves the outputs of a backward direction to the start again, and has zeros after each sequence's end.
struct shift_output : over_directions {
    static constexpr std::string_view name = "rnn_var_sl_shift_output";
    /// It only tells two of these apart.
    std::string output_name = "hidden_states";

    static auto reflect(auto& self) {
        return fields(field("output_name", self.output_name), field("direction", self.direction));
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const expr steps = inputs[0]->dims()[0];
        const term lengths = lengths_of(b, inputs);
        const term step = positions(b, steps).placed_at(0, 4);
        const term source = where(step < lengths, step + where(is_backwards(b, inputs[0]), steps - lengths, 0), 0);
        return where(step < lengths, at_steps(b, inputs[0], source, steps), 0).get();
    }
};

/// The last step of each sequence, or of a backward direction the first.
struct last_output : over_directions {
    static constexpr std::string_view name = "rnn_var_sl_last_output";

    static auto reflect(auto& self) { return fields(field("direction", self.direction)); }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const term source = where(is_backwards(b, inputs[0]), 0, max(lengths_of(b, inputs) - 1, 0));
        return at_steps(b, inputs[0], source, 1).reshaped(sublist(inputs[0]->dims(), 1)).get();
    }
};

const op_registration registered{composite<shift_sequence>{}, composite<shift_output>{}, composite<last_output>{}};

} // namespace
} // namespace ingot::op
