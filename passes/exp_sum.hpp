#pragma once

#include <ingot/instruction.hpp>

namespace ingot {

/// For `maximum = reduce_max(x)`, the `reduce_sum(exp(x - maximum))` over the same axes, or null.
///
/// The two are one reduction whose state is a pair: parts (m, s) of a row merge to M = max m and the sum of
/// s * exp(m - M). So a softmax or a cross-entropy needs one pass over its row, and one exchange.
instruction_ref find_exp_sum(instruction_ref maximum);

} // namespace ingot
