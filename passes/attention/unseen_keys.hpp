#pragma once

#include "passes/attention/attention_masks.hpp"

/// The rows of a cache that no query sees may hold anything, and a weight of 0 does not get rid of a NaN. An attention
/// kernel therefore takes zeros for their values.
namespace ingot {

/// The input `op::attention::unseen`, where `group` neighbouring heads share their values.
instruction_ref unseen_keys(builder& b, const unmasked_scores& x, std::int64_t group);

/// `values` is [..., keys, width]. If it puts zeros in place of keys that a hard mask of `x` hides from all queries,
/// which the kernel does anyway, gives it without that step.
instruction_ref without_zeroing(builder& b, instruction_ref values, const unmasked_scores& x);

} // namespace ingot
