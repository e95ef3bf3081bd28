#pragma once

#include "passes/key_ranges.hpp"

#include <unordered_set>

namespace ingot {

/// Scores, with their masks taken out as far as possible. See `op::attention` for the meaning of the fields.
struct unmasked_scores {
    instruction_ref scores = nullptr;
    key_range visible;
    instruction_ref plain_scores = nullptr;
    key_range plain;
};

/// `inner` has the instructions that follow from the first product, `scores` among them. `operands` is the type
/// of the queries and keys.
unmasked_scores take_out_masks(builder& b, instruction_ref scores, const std::unordered_set<instruction_ref>& inner,
                               element_type operands);

} // namespace ingot
