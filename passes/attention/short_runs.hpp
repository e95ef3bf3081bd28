#pragma once

#include "passes/attention/attention_masks.hpp"
#include "passes/attention/attention_sums.hpp"
#include "src/ops/term.hpp"

namespace ingot {

/// Balances a ragged batch. Neighbouring tokens that share keys are a *run*: a prompt, a few drafts, or one token that
/// is decoded. A block of rows would walk the keys of all its short runs, alone and for every row. So the tokens of
/// those get an attention of their own, in which each matrix is one token against one *piece* of its keys. The more
/// keys a token has, the more pieces. All is worked out on the device, and layers share that.
class short_runs {
public:
    /// True if data gives each token its range of a long cache, and the scores need nothing else of the token.
    static bool suits(const unmasked_scores& x, instruction_ref products);

    /// There are pieces for about `blocks` blocks.
    short_runs(builder& b, const unmasked_scores& x, std::int64_t group, std::int64_t blocks);

    /// The ranges of the other tokens. A row with no keys has one that widens no block's.
    key_range rest() const;
    /// Adds both attentions, and joins their rows. `inputs` are those of `op::attention` for `rest()`.
    attention_sums attend_to_all(instruction_ref products, const std::vector<instruction_ref>& inputs,
                                 const expr& parts) const;

private:
    void find_tokens();
    void count_pieces();
    attention_sums attend(instruction_ref products, const std::vector<instruction_ref>& inputs) const;
    attention_sums merge(const attention_sums& of_pieces) const;
    /// For each of `count` things, the token that it belongs to, if each has those up to its element of `ends`.
    op::term owners(const op::term& ends, const expr& count) const;

    builder* builder_;
    const unmasked_scores* given_;
    std::int64_t group_;
    expr tokens_;
    /// The pieces that are shared out beyond one for each token, and the most that one gets.
    std::int64_t spare_;
    std::int64_t most_pieces_;
    /// Bounds for the tokens that are taken, and for their pieces.
    expr taken_;
    expr slots_;

    // For each token.
    op::term begin_;
    op::term end_;
    op::term is_taken_ = 0;
    op::term pieces_ = 0;
    op::term pieces_end_ = 0;
};

} // namespace ingot
