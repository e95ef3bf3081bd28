#pragma once

#include "src/ops/building.hpp"
#include "src/ops/control_flow.hpp"

namespace ingot::op {

/// The gated delta rule, in float32. For each token and head, with the state S:
///
///     S = exp(decay) S;   u = beta (v - k S);   S = S + outer(k, u);   result = q S
struct recurrence {
    /// [batch, tokens, heads, readers, depth], where the readers share a head's state.
    instruction_ref queries;
    /// [batch, tokens, heads, depth]
    instruction_ref keys;
    /// [batch, tokens, heads, width]
    instruction_ref values;
    /// [batch, heads, depth, width]
    instruction_ref state;
    /// [batch, tokens, heads, 1 or depth], or null for none.
    instruction_ref decay;
    /// [batch, tokens, 1 or heads, 1], or null where u is v.
    instruction_ref beta;
};

/// Gives the results [batch, tokens, heads, readers, width] and the last state, and with `keeps_states` also each
/// token's state, [batch, tokens, heads, depth, width].
input_refs linear_attention(builder& b, const recurrence& x, bool keeps_states, const size_namer& new_size,
                            const std::string& origin);

} // namespace ingot::op
