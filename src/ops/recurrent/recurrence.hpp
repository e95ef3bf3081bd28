#pragma once

#include "src/ops/size_source.hpp"

#include <optional>

namespace ingot::op {

using activation = std::function<term(const term&)>;

enum class cell_kind : std::uint8_t { rnn, gru, lstm };

/// ONNX's RNN, GRU or LSTM. The inputs' products are taken for all steps at once, and a loop does the rest.
struct recurrence {
    cell_kind cell = cell_kind::rnn;
    /// `forward`, `reverse` or `bidirectional`.
    std::string direction = "forward";
    /// As many for each direction as there are `usual_activations`.
    std::vector<activation> activations;
    /// True if a second direction has the same as the first.
    bool shares_activations = false;
    /// Limits the input of each gate's activation.
    std::optional<double> clip;
    /// What the recurrent weights must agree with.
    std::optional<std::int64_t> hidden_size;
    bool linear_before_reset = false;
    bool input_forget = false;

    std::int64_t directions() const { return direction == "bidirectional" ? 2 : 1; }
    std::vector<std::string> usual_activations() const;
    std::size_t most_inputs() const { return cell == cell_kind::lstm ? 8 : 6; }

    /// Takes x [steps, batch, inputs], the weights, the recurrent weights, and then any of the biases, the lengths,
    /// the first states and the peepholes, with null for none. Gives the outputs of all steps as [steps, directions,
    /// batch, hidden], then each last state.
    input_refs build(builder& b, const size_source& sizes, input_refs inputs) const;
};

} // namespace ingot::op
