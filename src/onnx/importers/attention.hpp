#pragma once

#include "src/onnx/term.hpp"
#include "src/ops/attention/dot_product_attention.hpp"

/// What the attention ops' importers share. Queries, keys and values are [batch, heads, tokens, size], and scores
/// [batch, heads, queries, keys].
namespace ingot::onnx {

/// The attribute, which must be positive.
std::int64_t head_count(node& n, std::string_view attribute);
/// The attribute `scale` of ONNX Runtime's ops, whose 0 stands for none.
std::optional<double> scale_of(node& n);
/// From and to [batch, tokens, heads * size].
instruction_ref split_heads(builder& b, instruction_ref x, const expr& heads);
instruction_ref join_heads(builder& b, instruction_ref x);

/// Rotates `x` by tables of [batch or 1, tokens, angles].
instruction_ref rotate_heads(builder& b, instruction_ref x, const term& cos, const term& sin, bool interleaved);

/// A list with one integer for each batch entry, as int64 that broadcasts against scores.
term for_each_entry(const term& list, const expr& batch);
/// Fills `x` up along its last dimension, if that is shorter than `length`.
term filled_up(const term& x, const expr& length, double value);

/// Collects the inputs and the attributes of one `dot_product_attention`.
class attention_call {
public:
    /// With no `scale`, it is the inverse square root of the head size.
    attention_call(builder& b, instruction_ref queries, instruction_ref keys, instruction_ref values,
                   std::optional<double> scale);

    op::dot_product_attention settings{.scale_queries = true, .zero_hidden = false};

    /// `role` is one of the op's `extras`.
    void add(const char* role, const term& x);

    expr batch() const { return inputs_[0]->dims()[0]; }
    expr queries() const { return inputs_[0]->dims()[2]; }
    expr keys() const { return inputs_[1]->dims()[2]; }
    element_type score_type() const { return compute_type(inputs_[0]->type()); }
    /// int64 positions that broadcast against the scores.
    term key_positions() const { return positions(*builder_, keys()); }
    term query_positions() const { return positions(*builder_, queries()).placed_at(2, 4); }

    instruction_ref result() const { return builder_->add(settings, inputs_); }

    /// What some nodes give out too.
    enum class stage : std::uint8_t { scaled, capped, masked, weights };
    term scores_at(stage last) const;
    /// The result for weights that were made in another way.
    instruction_ref result_of(const term& weights) const {
        return settings.weighted_values(*builder_, weights, inputs_);
    }

private:
    builder* builder_;
    op::input_refs inputs_;
};

} // namespace ingot::onnx
