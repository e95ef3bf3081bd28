#pragma once

#include <ingot/module.hpp>

/// The weights behind a product's operand.
namespace ingot {

/// The matrices of an operand, before a broadcast repeats them along the batch.
instruction_ref without_batch_broadcast(instruction_ref operand);
/// The literal behind `ins`, then the views that lead from it to `ins`. It is empty unless each of those only
/// rearranges, pads or drops elements, at sizes that are fixed.
std::vector<instruction_ref> views_of_literal(instruction_ref ins);
argument evaluate_views(const std::vector<instruction_ref>& chain);

} // namespace ingot
