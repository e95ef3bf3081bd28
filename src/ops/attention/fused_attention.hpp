#pragma once

#include <ingot/builder.hpp>

/// What the pass `find_attention` makes of a product, a softmax and a product. The elementwise work on the scores
/// stays between the two ops, as the instructions that it was, and fusion makes one kernel of them all.
namespace ingot::op {

/// A `dot` of queries [..., S, D] and keys [..., D, T] that is never stored.
///
/// Operands of FP8 give float32, and need a third input: a float32 power of two for each row, [..., S, 1], which
/// multiplies it.
struct attention_scores {
    static constexpr std::string_view name = "attention_scores";

    static shape compute_shape(const input_shapes& inputs);
    static instruction_ref decompose(builder& b, const std::vector<instruction_ref>& inputs);
};

/// The sums of a softmax over the keys and of its product with the values, in float32 and not yet divided.
///
/// The keys of each row are shared out among `parts` parts, in any way. With m a part's largest score and
/// w = exp(score - m), `result` is one of:
///
///     "values"    the sum of w * value, [parts, ..., S, E]
///     "maximum"   m, [parts, ..., S, 1]
///     "total"     the sum of w, [parts, ..., S, 1]
///
/// Where m is -inf, both sums are 0. The instructions that have the same inputs are one kernel's.
struct attention {
    static constexpr std::string_view name = "attention";

    /// The inputs. The bounds are int64 [..., S, 1], from 0 to T.
    enum input : std::uint8_t {
        /// [..., S, T].
        scores,
        /// [..., T, E]. Values of FP8 are `interleaved`. They are zeros where they may otherwise be anything, and the
        /// weights are rounded to their type, with 64 for the largest.
        values,
        /// The keys outside this range count as -inf.
        begin,
        end,
        /// Cheaper scores, which equal `scores` for the keys in the next two inputs' range.
        plain_scores,
        plain_begin,
        plain_end,
        /// bool [..., T, 1], the same within a group. It may be true only for a key that a mask hides from every row of
        /// the group. The value of such a key may be anything, and so may that of one before or after all rows' ranges.
        unseen,
        /// These two may be left out, and a kernel may ignore them. They are int32 [..., ceil(S / B), ceil(T / B)] with
        /// B the `block_size`, and the same within a group. A row has, in order, the blocks of keys that are not all
        /// -inf for a block of queries: twice the block's number, plus 1 if `plain_scores` serve throughout it.
        block_list,
        /// How many blocks are listed up to each, with itself.
        blocks_so_far,
        input_count,
    };

    static constexpr std::int64_t block_size = 128;

    /// No kernel takes longer queries or values.
    static constexpr std::int64_t largest_head = 576;
    /// A kernel counts keys in 32 bits.
    static constexpr std::int64_t most_keys = std::int64_t{1} << 30;

    /// Values are padded to a multiple of this many keys.
    static constexpr std::int64_t interleaved_keys = 16;
    /// Among each of those, row 4t + 2h + i has key 8h + 2t + i. That is the order in which four lanes hold a row of
    /// scores, as a left operand of 8 bits.
    static instruction_ref interleaved(builder& b, instruction_ref values);

    std::string result = "values";
    expr parts = 1;
    /// This many neighbours along the last batch dimension have the same keys and values.
    std::int64_t group = 1;

    static auto reflect(auto& self) {
        return fields(field("result", self.result), field("parts", self.parts), field("group", self.group));
    }
    shape compute_shape(const input_shapes& inputs) const;
    instruction_ref decompose(builder& b, const std::vector<instruction_ref>& inputs) const;
};

} // namespace ingot::op
