#pragma once

#include "passes/attention/attention_masks.hpp"

/// The rows of a cache that no query sees may hold anything, and a weight of 0 does not get rid of a NaN. An attention
/// kernel therefore takes zeros for their values.
namespace ingot {

/// False if the ranges of the rows that may share their values surely leave no key out between them.
bool may_leave_gaps(const key_range& visible, const std::vector<expr>& score_dims);

/// The input `op::attention::unseen`, where `group` neighbouring heads share their values.
instruction_ref unseen_keys(builder& b, const unmasked_scores& x, std::int64_t group);

/// `values` is [..., keys, width]. If it puts zeros in place of keys that a hard mask of `x` hides from all queries,
/// which the kernel does anyway, gives it without that step.
instruction_ref without_zeroing(builder& b, instruction_ref values, const unmasked_scores& x);

} // namespace ingot
