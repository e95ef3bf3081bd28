#pragma once

#include <ingot/instruction.hpp>

/// Two reductions of a row, of which the second needs the first's result, can still be one pass if parts of the row
/// can be merged. These find such a second reduction, or give null.
namespace ingot {

/// For `maximum = reduce_max(x)`, the `reduce_sum(exp(x - maximum))` of a softmax or a cross-entropy.
/// Parts (m, s) merge to M = max m and the sum of s * exp(m - M).
instruction_ref find_exp_sum(instruction_ref maximum);

/// For the same maximum, the sum of only those terms whose `x` is below it, which `refine_log_sums` adds. Of a part
/// whose own maximum is below M, all terms count.
instruction_ref find_exp_rest(instruction_ref maximum);

/// For `sum = reduce_sum(x)` over a fixed number n of elements, the `reduce_sum((x - sum / n)^2)` of a variance.
/// Parts merge as in Chan's algorithm, which is as accurate as two passes when the mean is large.
instruction_ref find_squared_deviations(instruction_ref sum);

} // namespace ingot
