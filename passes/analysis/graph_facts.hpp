#pragma once

#include <ingot/analysis/sizes.hpp>
#include <ingot/matcher.hpp>

/// Questions about instructions that several passes ask.
namespace ingot {

/// True for the ops that compute each element from the same element of their inputs.
bool is_elementwise(instruction_ref ins);
/// True for those, and for the ops that decompose into them, such as `relu`.
bool is_pointwise(instruction_ref ins);
/// True for `dot` and `quant_dot`.
bool is_product(instruction_ref ins);
/// True for the views that keep every element exactly once.
bool is_rearrangement(instruction_ref ins);
bool is_used_once(instruction_ref ins);
/// True if a few elementwise ops and rearrangements lead from both values to one.
bool meet_elementwise(instruction_ref a, instruction_ref b);

/// The input of a `multibroadcast`, else `ins` itself.
instruction_ref before_broadcast(instruction_ref ins);
/// True for a literal, an input or a stored copy, rearranged. A slice of other weights would hide from a product's
/// generator how they are decoded or looked up.
bool is_stored(instruction_ref weights);
bool is_scalar_literal(instruction_ref ins);
/// True for an `iota`, or a literal of 0, 1, 2 and so on.
bool counts_from_zero(instruction_ref ins);
/// The elements of a constant of integers, if it has from 1 to 2^18. Nothing if computing it is an error, which is for
/// the calls that reach it.
std::optional<std::vector<std::int64_t>> evaluate_short(instruction_ref ins);
/// The value of every element, if `ins` is a literal of one element or a broadcast of one.
std::optional<double> uniform_value(instruction_ref ins);

/// True for a transpose of the last two dimensions only.
bool is_matrix_transpose(instruction_ref ins);

/// True for a `where` that takes its first value at one position along a dimension, as the append to a cache does.
/// A kernel computes that value only there.
bool selects_one_position(instruction_ref ins);

/// The dimensions of a value between the kernels of a fused module, from outermost to innermost in memory.
std::vector<std::int64_t> layout_of(instruction_ref ins);
/// Where an element of `tensor` lies under a layout.
expr offset_in(instruction_ref tensor, const std::vector<std::int64_t>& layout, const tensor_index& index);

} // namespace ingot
