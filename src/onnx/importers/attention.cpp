#include "src/onnx/node.hpp"

#include <cmath>

namespace ingot::onnx {
namespace {

using op::apply;
using op::pointwise_kind;

/// Input `i` as [batch, heads, tokens, size]. It may come as [batch, tokens, heads * size], with `attribute` heads.
instruction_ref by_heads(node& n, std::size_t i, std::string_view attribute) {
    if (n.input(i)->dims().size() != 3) {
        n.ignore(attribute);
        return n.input_of_rank(i, 4);
    }
    instruction_ref x = n.input(i);
    const auto heads = n.required<std::int64_t>(attribute);
    if (heads < 1)
        fail("'", attribute, "' is ", heads, " but must be positive");
    return n.transpose(n.reshape(x, {x->dims()[0], x->dims()[1], heads, x->dims()[2] / heads}), {0, 2, 1, 3});
}

/// Undoes `by_heads`, if the first input needed it.
instruction_ref like_first_input(node& n, instruction_ref y) {
    if (n.input(0)->dims().size() != 3)
        return y;
    const std::vector<expr>& dims = y->dims();
    return n.reshape(n.transpose(y, {0, 2, 1, 3}), {dims[0], dims[2], dims[1] * dims[3]});
}

instruction_ref import_rotary_embedding(node& n) {
    instruction_ref x = by_heads(n, 0, "num_heads");
    const std::int64_t rotated = n.integer_or("rotary_embedding_dim", 0);
    const expr half = (rotated == 0 ? x->dims()[3] : expr{rotated}) / 2;
    const auto table = [&](std::size_t i) {
        instruction_ref angles =
            n.has_input(3) ? n.add(op::gather{0}, n.input_of_rank(i, 2), n.input_of_rank(3, 2)) : n.input_of_rank(i, 3);
        if (refuted(equal(angles->dims()[2], half)))
            fail("the table ", n.input(i)->get_shape(), " must have ", half, " angles in a row");
        return n.reshape(angles, {angles->dims()[0], 1, angles->dims()[1], half});
    };
    const operation rotation = make_op("rotary_embedding", {{"interleaved", n.flag("interleaved")}});
    return like_first_input(n, n.add(rotation, {x, table(1), table(2)}));
}

/// Repeats each head of the keys or values for the query heads that share it.
instruction_ref repeat_heads(builder& b, instruction_ref x, const expr& heads) {
    const std::vector<expr> dims = x->dims();
    if (dims[1] == heads)
        return x;
    if (dims[1] == 0 || refuted(equal(heads % dims[1], 0)))
        fail("the ", heads, " query heads must be a multiple of the ", dims[1], " key and value heads");
    x = b.reshape(x, {dims[0], dims[1], 1, dims[2], dims[3]});
    x = b.broadcast(x, {dims[0], dims[1], heads / dims[1], dims[2], dims[3]});
    return b.reshape(x, {dims[0], heads, dims[2], dims[3]});
}

instruction_ref times(builder& b, instruction_ref x, double factor) {
    return apply(b, pointwise_kind::mul, x, b.scalar_like(x, factor));
}

instruction_ref scores_of(node& n, instruction_ref query, instruction_ref keys) {
    const std::optional<double> given = n.find<double>("scale");
    const expr& size = query->dims()[3];
    if (!given && !size.is_constant())
        fail("with no 'scale', the head size must be fixed, but it is ", size);
    // Scaling ahead of the product keeps 16-bit scores in range.
    const double scale = given ? *given : 1 / std::sqrt(static_cast<double>(size.constant()));
    query = n.convert(times(n, op::widen(n, query), scale), query->type());
    instruction_ref scores = op::widen(n, n.add(op::dot{}, query, n.transpose(keys, {0, 1, 3, 2})));
    if (const double cap = n.real_or("softcap", 0); cap > 0)
        return times(n, apply(n, pointwise_kind::tanh, times(n, scores, 1 / cap)), cap);
    return scores;
}

/// What the mask and causality add to the scores, or null if there is neither. `past` keys precede the first query.
instruction_ref bias_of(node& n, instruction_ref scores, const expr& past) {
    const std::vector<expr>& dims = scores->dims();
    const auto unless_hidden = [&](instruction_ref hidden, instruction_ref bias) {
        return n.elementwise("where", {hidden, n.scalar(scores->type(), -HUGE_VAL), bias});
    };
    instruction_ref bias = nullptr;
    if (n.has_input(3)) {
        instruction_ref mask = n.input(3);
        bias = mask->type() == bool_type
                   ? unless_hidden(apply(n, pointwise_kind::logical_not, mask), n.scalar(scores->type(), 0))
                   : n.convert(mask, scores->type());
        // The keys that a short mask does not reach are hidden.
        if (!bias->dims().empty() && bias->dims().back() != dims[3]) {
            std::vector<expr> pads(2 * bias->dims().size(), 0);
            pads.back() = max(dims[3] - bias->dims().back(), 0);
            bias = n.add(op::pad{pads, -HUGE_VAL}, bias);
        }
        bias = n.broadcast(bias, dims);
    }
    if (!n.flag("is_causal"))
        return bias;
    instruction_ref query = op::positions_along(n, dims, 2);
    query = apply(n, pointwise_kind::add, query, op::size_like(n, query, past));
    instruction_ref future = apply(n, pointwise_kind::greater, op::positions_along(n, dims, 3), query);
    return unless_hidden(future, bias != nullptr ? bias : n.scalar(scores->type(), 0));
}

instruction_ref weights_of(node& n, instruction_ref scores, const expr& past) {
    if (const auto precision = n.find<std::int64_t>("softmax_precision");
        precision && element_type_of(*precision) == double_type)
        scores = n.convert(scores, double_type);
    const operation softmax = make_op("softmax", {{"axis", 3}});
    instruction_ref bias = bias_of(n, scores, past);
    if (bias == nullptr)
        return n.add(softmax, scores);
    instruction_ref weights = n.add(softmax, apply(n, pointwise_kind::add, scores, bias));
    if (!n.has_input(3))
        return weights;
    // A query from which the mask hides every key gives zeros, where the softmax gives NaN.
    instruction_ref hidden = apply(n, pointwise_kind::equal, bias, n.scalar_like(bias, -HUGE_VAL));
    return apply(n, pointwise_kind::where, hidden, n.scalar_like(weights, 0), weights);
}

outputs import_attention(node& n) {
    // It applies only to the fourth output, which is refused.
    n.ignore("qk_matmul_output_mode");
    instruction_ref query = by_heads(n, 0, "q_num_heads");
    instruction_ref keys = by_heads(n, 1, "kv_num_heads");
    instruction_ref values = by_heads(n, 2, "kv_num_heads");
    expr past = 0;
    if (n.has_input(4) || n.has_input(5)) {
        past = n.input_of_rank(4, 4)->dims()[2];
        keys = n.add(op::concat{2}, n.input(4), keys);
        values = n.add(op::concat{2}, n.input(5), values);
    }
    const expr heads = query->dims()[1];
    instruction_ref scores = scores_of(n, query, repeat_heads(n, keys, heads));
    instruction_ref weights = n.convert(weights_of(n, scores, past), values->type());
    instruction_ref y = n.convert(n.add(op::dot{}, weights, repeat_heads(n, values, heads)), query->type());
    return op::input_refs{like_first_input(n, y), keys, values};
}

const importer_registration registered{{"Attention", import_attention}, {"RotaryEmbedding", import_rotary_embedding}};

} // namespace
} // namespace ingot::onnx
