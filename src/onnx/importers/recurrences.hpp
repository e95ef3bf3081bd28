#pragma once

#include "src/onnx/term.hpp"
#include "src/ops/attention/linear_attention.hpp"

/// What the importers of layers that carry a state share: linear attention, and the convolution before it.
namespace ingot::onnx {

/// The terms of `op::recurrence` that a node has.
struct update_rule {
    bool decays = false;
    bool corrects = false;
};

/// An error unless the node has inputs `decay` and `beta` just where its rule needs them.
update_rule read_update_rule(node& n, std::size_t decay, std::size_t beta);
/// Repeats each head of [batch, tokens, heads, size] until there are `heads`.
term repeated_heads(const term& x, const expr& heads);
/// `op::linear_attention`, for this node.
op::input_refs run_recurrence(node& n, const op::recurrence& x, bool keeps_states);
/// Applies the attribute `scale`, whose 0 stands for the inverse square root of `depth`.
term scaled_results(node& n, const term& results, const expr& depth);

/// How many of the last tokens' states lie along a first axis of the state tensors. With 0 they have no such axis.
std::int64_t state_window(node& n);
/// The state in input `i` that the first token follows, which has `rank` dimensions.
instruction_ref newest_state(node& n, std::size_t i, std::size_t rank);
/// Refuses the node if it sets this integer attribute to anything else.
void expect_default(node& n, std::string_view attribute, std::int64_t usual);

} // namespace ingot::onnx
