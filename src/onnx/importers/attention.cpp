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

/// The keys that a short mask does not reach are hidden.
void add_mask(attention_call& call, const term& given) {
    if (given.type() == bool_type) {
        call.add("visible", filled_up(given, call.keys(), 0));
        return;
    }
    const term mask = filled_up(given.to(call.score_type()), call.keys(), -HUGE_VAL);
    call.add("bias", mask);
    call.add("hidden", equal(mask, -HUGE_VAL));
}

std::optional<expr> window_size(node& n, std::string_view attribute) {
    const std::int64_t size = n.integer_or(attribute, -1);
    if (size < -1)
        fail("'", attribute, "' is ", size, " but must be at least -1");
    return size == -1 ? std::nullopt : std::optional<expr>{std::min(size, expr::largest_size)};
}

/// The mask, the lengths, causality and the window. `past` keys precede the first query.
void add_masks(node& n, attention_call& call, const expr& past) {
    if (n.has_input(3))
        add_mask(call, input_term(n, 3));
    const term key = call.key_positions();
    term query = call.query_positions() + past;
    if (n.has_input(6)) {
        if (n.has_input(4))
            fail("it has both 'nonpad_kv_seqlen' and a past, which exclude each other");
        const term length = for_each_entry(input_term(n, 6), call.batch());
        query = query + (length - call.queries());
        call.add("unused", (key < length).then(make_op("not")));
    }
    if (n.flag("is_causal"))
        call.add("hidden", key > query);
    const std::optional<expr> left = window_size(n, "left_window_size");
    if (left)
        call.add("hidden", key < query - *left);
    if (const auto right = window_size(n, "right_window_size"))
        call.add("hidden", key > query + *right);
    call.settings.zero_hidden = n.has_input(3) || n.has_input(6) || left;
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
    attention_call call{n, query, keys, values, n.find<double>("scale")};
    call.settings.softcap = n.real_or("softcap", 0);
    const auto precision = n.find<std::int64_t>("softmax_precision");
    call.settings.softmax_in_double = precision && element_type_of(*precision) == double_type;
    add_masks(n, call, past);

    const std::int64_t mode = n.integer_or("qk_matmul_output_mode", 0);
    if (mode < 0 || mode > 3)
        fail("'qk_matmul_output_mode' is ", mode, " but must be from 0 to 3");
    op::input_refs results{like_first_input(n, n.convert(call.result(), query->type())), keys, values};
    if (n.output_count() > results.size())
        results.push_back(call.scores_at(static_cast<attention_call::stage>(mode)).to(query->type()).get());
    return results;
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
    const attention_call call{n, query, n.input_of_rank(1, 4), n.input_of_rank(2, 4), n.find<double>("scale")};
    // The op's shape rule checks the operands.
    const std::vector<expr> dims = call.result()->dims();
    term scores = call.scores_at(attention_call::stage::scaled);
    if (const auto precision = n.find<std::int64_t>("softmax_precision"))
        scores = scores.to(element_type_of(*precision));
    const term weights = modified(n, "score_mod", scores).then(make_op("softmax", {{"axis", 3}}));
    return n.convert(n.reshape(call.result_of(modified(n, "prob_mod", weights)), dims), query->type());
}

const importer_registration registered{{"Attention", import_attention},
                                       {"RotaryEmbedding", import_rotary_embedding},
                                       {"ai.onnx.preview.FlexAttention", import_flex_attention}};

} // namespace

std::optional<double> scale_of(node& n) {
    const double scale = n.real_or("scale", 0);
    return scale == 0 ? std::nullopt : std::optional{scale};
}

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

term for_each_entry(const term& list, const expr& batch) {
    if (!is_integer(list.type()) || refuted(equal(product(list.dims()), batch)))
        fail("the lengths ", list.get()->get_shape(), " must be an integer for each of the ", batch, " batch entries");
    return list.reshaped({batch, 1, 1, 1}).to(int64_type);
}

term filled_up(const term& x, const expr& length, double value) {
    if (x.dims().empty() || x.dims().back() == length)
        return x;
    std::vector<expr> pads(2 * x.dims().size(), 0);
    pads.back() = max(length - x.dims().back(), 0);
    return x.then(op::pad{pads, value});
}

attention_call::attention_call(builder& b, instruction_ref queries, instruction_ref keys, instruction_ref values,
                               std::optional<double> scale)
    : builder_(&b), inputs_{queries, keys, values} {
    if (scale)
        settings.scale = {*scale};
}

void attention_call::add(const char* role, const term& x) {
    settings.extras.emplace_back(role);
    inputs_.push_back(x.get());
}

term attention_call::scores_at(stage last) const {
    term x = settings.scaled_scores(*builder_, inputs_);
    if (last >= stage::capped)
        x = settings.capped(x);
    if (last >= stage::masked)
        x = settings.masked(*builder_, x, inputs_);
    return last == stage::weights ? settings.weights_of(*builder_, x, inputs_) : x;
}

} // namespace ingot::onnx
