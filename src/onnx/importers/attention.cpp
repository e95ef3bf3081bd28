// The standard's attention ops, and the steps that they share with ONNX Runtime's.

#include "src/onnx/importers/attention.hpp"
#include "src/onnx/scope.hpp"

#include <cmath>

namespace ingot::onnx {
namespace {

/// Input `i` as [batch, heads, tokens, size]. It may come as [batch, tokens, heads * size], with `attribute` heads.
instruction_ref by_heads(node& n, std::size_t i, std::string_view attribute) {
    if (n.input(i)->dims().size() == 3)
        return split_heads(n, n.input(i), head_count(n, attribute));
    n.ignore(attribute);
    return n.input_of_rank(i, 4);
}

/// Undoes `by_heads`, if the first input needed it.
instruction_ref like_first_input(node& n, instruction_ref y) {
    return n.input(0)->dims().size() == 3 ? join_heads(n, y) : y;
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
        return term{n, angles}.reshaped({angles->dims()[0], angles->dims()[1], half});
    };
    const term cos = table(1);
    return like_first_input(n, rotate_heads(n, x, cos, table(2), n.flag("interleaved")));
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

/// The keys that a short mask does not reach are hidden.
term with_mask(const term& scores, const term& given) {
    const bool is_bool = given.type() == bool_type;
    const term mask = filled_up(is_bool ? given : given.to(scores.type()), scores.dims()[3], is_bool ? 0 : -HUGE_VAL);
    if (is_bool)
        return where(mask.broadcast(scores.dims()), scores, -HUGE_VAL);
    return hide(scores + mask.broadcast(scores.dims()), equal(mask, -HUGE_VAL));
}

std::optional<expr> window_size(node& n, std::string_view attribute) {
    const std::int64_t size = n.integer_or(attribute, -1);
    if (size < -1)
        fail("'", attribute, "' is ", size, " but must be at least -1");
    return size == -1 ? std::nullopt : std::optional<expr>{std::min(size, expr::largest_size)};
}

/// Applies the mask, the lengths, causality and the window. `past` keys precede the first query.
term masked(node& n, term scores, const expr& past) {
    if (n.has_input(3))
        scores = with_mask(scores, input_term(n, 3));
    const term key = key_positions(n, scores);
    term query = query_positions(n, scores) + past;
    if (n.has_input(6)) {
        if (n.has_input(4))
            fail("it has both 'nonpad_kv_seqlen' and a past, which exclude each other");
        const term length = for_each_entry(input_term(n, 6), scores.dims()[0]);
        query = query + (length - scores.dims()[2]);
        scores = where(key < length, scores, -HUGE_VAL);
    }
    if (n.flag("is_causal"))
        scores = hide(scores, key > query);
    if (const auto left = window_size(n, "left_window_size"))
        scores = hide(scores, key < query - *left);
    if (const auto right = window_size(n, "right_window_size"))
        scores = hide(scores, key > query + *right);
    return scores;
}

term in_softmax_precision(node& n, const term& scores) {
    const auto precision = n.find<std::int64_t>("softmax_precision");
    return precision && element_type_of(*precision) == double_type ? scores.to(double_type) : scores;
}

outputs import_attention(node& n) {
    instruction_ref query = by_heads(n, 0, "q_num_heads");
    instruction_ref keys = by_heads(n, 1, "kv_num_heads");
    instruction_ref values = by_heads(n, 2, "kv_num_heads");
    expr past = 0;
    if (n.has_input(4) || n.has_input(5)) {
        past = n.input_of_rank(4, 4)->dims()[2];
        keys = n.add(op::concat{2}, n.input(4), keys);
        values = n.add(op::concat{2}, n.input(5), values);
    }
    std::vector<term> stages{scaled_scores(n, query, keys, n.find<double>("scale"))};
    stages.push_back(soft_capped(stages.back(), n.real_or("softcap", 0)));
    stages.push_back(masked(n, stages.back(), past));
    const term scores = in_softmax_precision(n, stages.back());
    // A query from which every key is hidden gives zeros, where the softmax gives NaN.
    const bool may_hide_all = n.has_input(3) || n.has_input(6) || window_size(n, "left_window_size");
    const term weights = softmax_of_keys(scores);
    stages.push_back(may_hide_all ? where(equal(scores, -HUGE_VAL), 0, weights) : weights);

    const std::int64_t mode = n.integer_or("qk_matmul_output_mode", 0);
    if (mode < 0 || mode > 3)
        fail("'qk_matmul_output_mode' is ", mode, " but must be from 0 to 3");
    instruction_ref y = n.convert(weighted_values(n, stages.back(), values), query->type());
    return op::input_refs{like_first_input(n, y), keys, values,
                          stages[static_cast<std::size_t>(mode)].to(query->type()).get()};
}

/// Applies the subgraph of an attribute, if the node has it.
term modified(node& n, std::string_view attribute, const term& x) {
    const std::optional<graph_ref> body = n.find<graph_ref>(attribute);
    if (!body)
        return x;
    const std::vector<any_value> results = n.get_scope().add_graph(**body, n.source(), {any_value::tensor(x.get())});
    if (results.size() != 1 || !results[0].is_tensor() || results[0].parts[0]->type() != x.type())
        fail("'", attribute, "' must give one tensor of ", x.type());
    return term{n, results[0].parts[0]}.broadcast(x.dims());
}

instruction_ref import_flex_attention(node& n) {
    instruction_ref query = n.input_of_rank(0, 4);
    term scores = scaled_scores(n, query, n.input_of_rank(1, 4), n.find<double>("scale"));
    if (const auto precision = n.find<std::int64_t>("softmax_precision"))
        scores = scores.to(element_type_of(*precision));
    const term weights = modified(n, "prob_mod", softmax_of_keys(modified(n, "score_mod", scores)));
    return n.convert(weighted_values(n, weights, n.input_of_rank(2, 4)), query->type());
}

const importer_registration registered{{"Attention", import_attention},
                                       {"RotaryEmbedding", import_rotary_embedding},
                                       {"ai.onnx.preview.FlexAttention", import_flex_attention}};

} // namespace

std::int64_t head_count(node& n, std::string_view attribute) {
    const auto heads = n.required<std::int64_t>(attribute);
    if (heads < 1 || heads > expr::largest_size)
        fail("'", attribute, "' is ", heads, " but must be positive, and at most 2^40");
    return heads;
}

instruction_ref split_heads(builder& b, instruction_ref x, const expr& heads) {
    const std::vector<expr> dims = x->dims();
    if (refuted(equal(dims[2] % heads, 0)))
        fail("the last dimension of ", x->get_shape(), " must be a multiple of the ", heads, " heads");
    return b.transpose(b.reshape(x, {dims[0], dims[1], heads, dims[2] / heads}), {0, 2, 1, 3});
}

instruction_ref join_heads(builder& b, instruction_ref x) {
    const std::vector<expr> dims = x->dims();
    return b.reshape(b.transpose(x, {0, 2, 1, 3}), {dims[0], dims[2], dims[1] * dims[3]});
}

instruction_ref rotate_heads(builder& b, instruction_ref x, const term& cos, const term& sin, bool interleaved) {
    const auto for_all_heads = [&](const term& table) {
        return table.reshaped({table.dims()[0], 1, table.dims()[1], table.dims()[2]}).to(x->type()).get();
    };
    return b.add(make_op("rotary_embedding", {{"interleaved", interleaved}}),
                 {x, for_all_heads(cos), for_all_heads(sin)});
}

term scaled_scores(builder& b, instruction_ref query, instruction_ref keys, std::optional<double> scale) {
    const expr size = query->dims()[3];
    if (!scale && size.is_constant())
        scale = 1 / std::sqrt(static_cast<double>(size.constant()));
    // Scaling ahead of the product keeps 16-bit scores in range.
    const term wide{b, op::widen(b, query)};
    const term scaled = scale ? wide * *scale : wide / sqrt(term{b, b.scalar(wide.type(), 1)} * size);
    keys = b.transpose(repeat_heads(b, keys, query->dims()[1]), {0, 1, 3, 2});
    return {b, op::widen(b, b.add(op::dot{}, scaled.to(query->type()).get(), keys))};
}

term soft_capped(const term& scores, double cap) { return cap > 0 ? tanh(scores * (1 / cap)) * cap : scores; }

term key_positions(builder& b, const term& scores) { return positions(b, scores.dims()[3]); }
term query_positions(builder& b, const term& scores) { return positions(b, scores.dims()[2]).placed_at(2, 4); }

term for_each_entry(const term& list, const expr& batch) {
    if (!is_integer(list.type()) || refuted(equal(product(list.dims()), batch)))
        fail("the lengths ", list.get()->get_shape(), " must be an integer for each of the ", batch, " batch entries");
    return list.reshaped({batch, 1, 1, 1}).to(int64_type);
}

term hide(const term& scores, const term& hidden) { return where(hidden.broadcast(scores.dims()), -HUGE_VAL, scores); }

term filled_up(const term& x, const expr& length, double value) {
    if (x.dims().empty() || x.dims().back() == length)
        return x;
    std::vector<expr> pads(2 * x.dims().size(), 0);
    pads.back() = max(length - x.dims().back(), 0);
    return x.then(op::pad{pads, value});
}

term softmax_of_keys(const term& scores) { return scores.then(make_op("softmax", {{"axis", 3}})); }

instruction_ref weighted_values(builder& b, const term& weights, instruction_ref values) {
    return b.add(op::dot{}, weights.to(values->type()).get(), repeat_heads(b, values, weights.dims()[1]));
}

} // namespace ingot::onnx
