#pragma once

#include "src/onnx/term.hpp"

/// The steps that the attention ops share. Queries, keys and values are [batch, heads, tokens, size], and scores
/// [batch, heads, queries, keys]. They add primitives only: `find_attention` finds these as it finds any others.
namespace ingot::onnx {

/// The attribute, which must be positive.
std::int64_t head_count(node& n, std::string_view attribute);
/// From and to [batch, tokens, heads * size].
instruction_ref split_heads(builder& b, instruction_ref x, const expr& heads);
instruction_ref join_heads(builder& b, instruction_ref x);

/// Rotates `x` by tables of [batch or 1, tokens, angles].
instruction_ref rotate_heads(builder& b, instruction_ref x, const term& cos, const term& sin, bool interleaved);

/// In the compute type. With no `scale`, it is the inverse square root of the head size.
term scaled_scores(builder& b, instruction_ref query, instruction_ref keys, std::optional<double> scale);
/// `cap * tanh(scores / cap)` for a positive cap.
term soft_capped(const term& scores, double cap);

/// int64 positions that broadcast against scores.
term key_positions(builder& b, const term& scores);
term query_positions(builder& b, const term& scores);
/// A list with one integer for each batch entry, as int64 that broadcasts against scores.
term for_each_entry(const term& list, const expr& batch);
/// The scores, with -inf where `hidden`.
term hide(const term& scores, const term& hidden);
/// Fills `x` up along its last dimension, if that is shorter than `length`.
term filled_up(const term& x, const expr& length, double value);

term softmax_of_keys(const term& scores);
/// The product of weights and values, in the type of the values.
instruction_ref weighted_values(builder& b, const term& weights, instruction_ref values);

} // namespace ingot::onnx
