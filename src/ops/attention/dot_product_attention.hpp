#pragma once

#include "src/ops/term.hpp"

namespace ingot::op {

/// (queries, keys, values, extras...), of which the first three are [batch, heads, tokens, size]. Neighbouring query
/// heads may share one head of keys and values. The result has the type of the values.
///
/// It decomposes into primitives, in which `find_attention` finds it as it finds any other spelling.
struct dot_product_attention {
    static constexpr std::string_view name = "dot_product_attention";
    /// What each further input is. Biases and masks broadcast to the scores, [batch, heads, queries, keys], and apply
    /// in this list's order.
    ///
    ///     bias      is added to the scores
    ///     visible   hides a score where it is false
    ///     hidden    hides a score where it is true
    ///     unused    [batch, 1, 1, keys], as `hidden`, for the rows of a cache, whose values may be anything too
    ///     sink      one more score for each row, whose weight is dropped
    ///     scale     a scalar, in place of the attribute
    std::vector<std::string> extras;
    /// With none, the inverse square root of the head size.
    std::vector<double> scale;
    /// Scales and rounds the queries, and not the scores. That keeps 16-bit scores in range.
    bool scale_queries = false;
    /// If it is positive, scores become `softcap * tanh(scores / softcap)` ahead of the biases and masks.
    double softcap = 0;
    bool softmax_in_double = false;
    /// A query from which every key is hidden gives zeros, where the softmax gives NaN.
    bool zero_hidden = true;

    static auto reflect(auto& self) {
        return fields(field("extras", self.extras), field("scale", self.scale),
                      field("scale_queries", self.scale_queries), field("softcap", self.softcap),
                      field("softmax_in_double", self.softmax_in_double), field("zero_hidden", self.zero_hidden));
    }

    shape compute_shape(const input_shapes& inputs) const;
    instruction_ref decompose(builder& b, const input_refs& inputs) const;

    // The steps of the decomposition in order, for whoever shows or changes what lies between two of them. Scores and
    // weights are in float32 at least.
    term scaled_scores(builder& b, const input_refs& inputs) const;
    term capped(const term& scores) const;
    term masked(builder& b, term scores, const input_refs& inputs) const;
    term weights_of(builder& b, term scores, const input_refs& inputs) const;
    instruction_ref weighted_values(builder& b, const term& weights, const input_refs& inputs) const;
};

} // namespace ingot::op
