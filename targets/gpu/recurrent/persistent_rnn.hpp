#pragma once

#include <ingot/operation.hpp>

namespace ingot::gpu {

/// All steps of a recurrence in one kernel. A block takes a row of the batch, and keeps the weights on the chip.
///
/// The inputs are the `carried` first states [batch, hidden]; then constants [batch, width] and sequences [steps,
/// batch, width], where the batch or the width may be 1; and last the weights [hidden, columns]. A width is a multiple
/// of `hidden`. The results are those of a `loop`: the last states, then any number of [steps, batch, hidden].
///
/// A step is a list of `ops`. Its values are numbered: first the inputs but the weights, then the result of each op.
struct persistent_rnn {
    static constexpr std::string_view name = "persistent_rnn";
    expr steps;
    std::int64_t carried = 1;
    /// The sequences that are read from their end.
    std::vector<std::int64_t> reversed;
    /// Elementwise ops, which broadcast; slices of the width; and `dot`s of one operand, each with the next columns of
    /// the weights.
    std::vector<operation> ops;
    std::vector<std::vector<std::int64_t>> operands;
    /// Of each op's result.
    std::vector<std::int64_t> widths;
    /// The next states, then what is stacked.
    std::vector<std::int64_t> results;
    /// How many rows of the weights lie in registers. The others lie in shared memory.
    std::int64_t register_rows = 0;

    static auto reflect(auto& self) {
        return fields(field("steps", self.steps), field("carried", self.carried), field("reversed", self.reversed),
                      field("ops", self.ops), field("operands", self.operands), field("widths", self.widths),
                      field("results", self.results), field("register_rows", self.register_rows));
    }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
    void generate(kernel_builder& k) const;

    bool is_reversed(std::size_t input) const;
    /// A block has a thread for each column of the weights.
    static std::int64_t threads_for(std::int64_t columns) { return (columns + 63) / 64 * 64; }
};

} // namespace ingot::gpu
