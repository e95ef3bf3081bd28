#pragma once

#include "passes/attention/block_lists.hpp"

#include <unordered_set>

namespace ingot {

/// Scores, with their masks taken out as far as possible. See `op::attention` for the meaning of the fields.
struct unmasked_scores {
    instruction_ref scores = nullptr;
    key_range visible;
    instruction_ref plain_scores = nullptr;
    key_range plain;

    /// A score is -inf where `condition`, which broadcasts against the scores, is `hides`.
    struct hard_mask {
        instruction_ref condition;
        bool hides;
    };
    /// Those that went into `visible` or `hidden`.
    std::vector<hard_mask> hard_masks;
    /// True where a mask that is data, or the range beside it, gives -inf. It broadcasts against the scores, and is
    /// null if the ranges alone tell which keys no row sees, or if the queries attend to themselves.
    instruction_ref hidden = nullptr;
    /// If the masks have a table of blocks: where those that `plain_scores` leave out show a key.
    std::optional<block_flags> shown_blocks;
};

/// `inner` has the instructions that follow from the first product, `scores` among them. `operands` is the type
/// of the queries and keys.
unmasked_scores take_out_masks(builder& b, instruction_ref scores, const std::unordered_set<instruction_ref>& inner,
                               element_type operands);

} // namespace ingot
