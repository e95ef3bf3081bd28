#pragma once

#include <ingot/instruction.hpp>

#include <optional>

namespace ingot {

/// A product, elementwise work on its result, a softmax over the last axis, and a product, of which nothing but the
/// last result has another user.
struct attention_match {
    instruction_ref first_product = nullptr;
    /// The elementwise ops, reshapes and broadcasts that lead from there to `scores`, each after its inputs.
    std::vector<instruction_ref> score_ops;
    /// The first of those broadcasts, or null. They come of a mask whose sizes have other names than the scores', and
    /// no reshape follows one.
    instruction_ref widened = nullptr;
    instruction_ref scores = nullptr;
    /// One more score for each row, whose weight is dropped. Null if there is none.
    instruction_ref sink = nullptr;

    /// The weights are 0 where they would be NaN.
    bool zeroes_nan = false;
    /// The weights are 0 where the score is -inf.
    bool zeroes_hidden = false;
    /// Values that are the same for all keys: conditions under which a row's weights are 0, and factors.
    std::vector<instruction_ref> zeroed_rows;
    std::vector<instruction_ref> row_factors;
};

/// The attention that ends in this `dot`, if there is one.
std::optional<attention_match> match_attention(instruction_ref product);

/// True for float32, half and bf16.
bool is_attention_type(element_type type);
/// The input of a conversion that loses nothing, else `ins` itself.
instruction_ref before_widening(instruction_ref ins);

} // namespace ingot
