// ONNX Runtime's GroupQueryAttention: rotary embedding, the append to a cache, and causal attention over it.

#include "src/onnx/importers/attention.hpp"
#include "src/ops/attention/caches.hpp"

#include <array>
#include <cmath>

namespace ingot::onnx {
namespace {

enum input : std::uint8_t {
    query_input,
    key_input,
    value_input,
    past_key,
    past_value,
    seqlens_k,
    total_sequence_length,
    cos_cache,
    sin_cache,
    position_ids,
    attention_bias,
    head_sink,
    q_norm_weight = 14,
    k_norm_weight,
    query_seqlens,
};

std::array<instruction_ref, 3> queries_keys_and_values(node& n) {
    const std::int64_t heads = head_count(n, "num_heads");
    const std::int64_t kv_heads = head_count(n, "kv_num_heads");
    instruction_ref first = n.input_of_rank(query_input, 3);
    if (n.has_input(key_input) || n.has_input(value_input))
        return {split_heads(n, first, heads), split_heads(n, n.input_of_rank(key_input, 3), kv_heads),
                split_heads(n, n.input_of_rank(value_input, 3), kv_heads)};
    instruction_ref all = split_heads(n, first, heads + 2 * kv_heads);
    return {n.slice(all, 1, 0, heads), n.slice(all, 1, heads, heads + kv_heads),
            n.slice(all, 1, heads + kv_heads, heads + 2 * kv_heads)};
}

/// Where a call's tokens lie in the cache. The tensors are int64 [batch, 1, 1, 1].
struct cache_rows {
    cache_rows(node& n, const expr& batch, const expr& tokens)
        : total(n.length(total_sequence_length)),
          count(n.has_input(past_key) ? max(n.input_of_rank(past_key, 4)->dims()[2], total) : total),
          end(checked(n, for_each_entry(input_term(n, seqlens_k), batch)) + 1),
          first(n.has_input(query_seqlens)
                    ? end - clamp(for_each_entry(input_term(n, query_seqlens), batch), 0, min(end, tokens))
                    : max(end - tokens, 0)) {}

    /// Looking a row up in the list of rows has it checked, as any index from data is.
    term checked(node& n, const term& row) const { return positions(n, count).gather(0, where(row < 0, count, row)); }

    expr total;
    expr count;
    term end;
    /// The shorter sequences of a first prompt are padded on the right, and so begin at row 0 too.
    term first;
};

instruction_ref normalized(node& n, instruction_ref x, input weight, std::string_view attribute) {
    const double epsilon = n.real_or(attribute, n.real_or("qk_norm_epsilon", 1e-6));
    if (!n.has_input(q_norm_weight) && !n.has_input(k_norm_weight))
        return x;
    return n.add(make_op("rms_norm", {{"axis", -1}, {"epsilon", epsilon}}), x, n.input_of_rank(weight, 1));
}

/// The row of the tables for each token, as [batch, tokens].
term rotary_positions(node& n, const cache_rows& rows, const expr& batch, const expr& tokens) {
    const term step = positions(n, tokens);
    if (!n.has_input(position_ids)) {
        // A padded token needs no row of its own, which the tables may lack.
        return min(rows.first.reshaped({batch, 1}) + step, rows.end.reshaped({batch, 1}) - 1);
    }
    term given = term{n, n.input_of_rank(position_ids, 2)}.to(int64_type);
    const expr is_prompt = n.has_input(query_seqlens) ? 0 : equal(tokens, rows.total);
    if (refuted(is_prompt))
        return given;
    const term counted = given.slice(0, 0, 1).slice(1, 0, 1) + step;
    if (proved(is_prompt))
        return counted.broadcast({batch, tokens});
    return where(term{n, sizes_as_tensor(n, shape{int64_type}, {is_prompt})}.to(bool_type), counted, given);
}

/// The past, with the new tokens in its rows from `first` on. It is updated in place if the output is tied to it.
instruction_ref appended(node& n, instruction_ref added, input past, const cache_rows& rows) {
    std::vector<expr> dims = (n.has_input(past) ? n.input_of_rank(past, 4) : added)->dims();
    dims[2] = rows.count;
    instruction_ref cache =
        n.has_input(past) ? op::pad_to(n, n.input(past), dims) : n.broadcast(n.scalar(added->type(), 0), dims);
    return n.add(op::write_rows{2}, cache, added, rows.first.reshaped({dims[0]}).get());
}

/// How many keys before its own a query sees, if that is limited.
std::optional<expr> reach_of_window(node& n) {
    const bool is_causal = n.flag("causal", true);
    const std::int64_t window = n.integer_or("local_window_size", -1);
    if (window != -1 && (window < 1 || !is_causal))
        fail("'local_window_size' is ", window, " but must be -1", is_causal ? " or positive" : " without 'causal'");
    return window == -1 ? std::nullopt : std::optional<expr>{std::min(window, expr::largest_size) - 1};
}

void add_masks(node& n, attention_call& call, const cache_rows& rows) {
    if (n.has_input(attention_bias)) {
        const term bias = term{n, n.input_of_rank(attention_bias, 4)}.slice(3, 0, rows.count);
        call.add("bias", filled_up(bias, rows.count, 0));
    }
    const term key = call.key_positions();
    const term late = key > rows.end - 1;
    const std::optional<expr> reach = reach_of_window(n);
    call.add("unused", reach ? late | (key < min(rows.first, rows.end - 1) - *reach) : late);
    // A padded query stands in for the last one, so that it sees a key.
    const term query = min(rows.first + call.query_positions(), rows.end - 1);
    if (n.flag("causal", true))
        call.add("hidden", key > query);
    if (reach)
        call.add("hidden", key < query - *reach);
}

void add_sink(node& n, attention_call& call) {
    const bool is_smooth = n.integer_or("smooth_softmax", 0) == 1;
    if (n.has_input(head_sink))
        call.add("sink", term{n, n.input_of_rank(head_sink, 1)}.placed_at(1, 4));
    else if (is_smooth)
        call.add("sink", {n, n.scalar(call.score_type(), 0)});
}

void refuse_other_caches(node& n) {
    n.choice("k_quant_type", {"NONE"});
    n.choice("v_quant_type", {"NONE"});
    n.ignore("kv_cache_bit_width");
    if (n.flag("sliding_window_cache"))
        refuse("the attribute 'sliding_window_cache' is not supported");
    if (n.has_input(past_key) != n.has_input(past_value))
        fail("it must have both 'past_key' and 'past_value', or neither");
}

outputs import_group_query_attention(node& n) {
    refuse_other_caches(n);
    auto [query, keys, values] = queries_keys_and_values(n);
    const expr batch = query->dims()[0];
    const expr tokens = query->dims()[2];
    if (refuted(equal(keys->dims()[2], tokens)))
        refuse("keys for another number of tokens than the queries' ", tokens, " are not supported");
    const cache_rows rows{n, batch, tokens};

    query = normalized(n, query, q_norm_weight, "q_norm_epsilon");
    keys = normalized(n, keys, k_norm_weight, "k_norm_epsilon");
    const bool interleaved = n.flag("rotary_interleaved");
    if (n.flag("do_rotary")) {
        const term at = rotary_positions(n, rows, batch, tokens);
        const term cos = term{n, n.input_of_rank(cos_cache, 2)}.gather(0, at);
        const term sin = term{n, n.input_of_rank(sin_cache, 2)}.gather(0, at);
        query = rotate_heads(n, query, cos, sin, interleaved);
        keys = rotate_heads(n, keys, cos, sin, interleaved);
    }
    for (const input only_for_rotary : {cos_cache, sin_cache, position_ids})
        n.ignore_input(only_for_rotary);
    keys = appended(n, keys, past_key, rows);
    values = appended(n, values, past_value, rows);

    const double scale = n.real_or("scale", 0);
    attention_call call{n, query, keys, values, scale == 0 ? std::nullopt : std::optional{scale}};
    call.settings.softcap = n.real_or("softcap", 0);
    add_masks(n, call, rows);
    add_sink(n, call);
    op::input_refs results{join_heads(n, call.result()), keys, values};

    const std::int64_t shown = n.integer_or("qk_output", 0);
    if (shown < 0 || shown > 2)
        fail("'qk_output' is ", shown, " but must be 0, 1 or 2");
    if (shown != 0) {
        const term x = call.scores_at(shown == 1 ? attention_call::stage::masked : attention_call::stage::weights);
        const term all = shown == 1 ? where(equal(x, -HUGE_VAL), 0, x) : x;
        results.push_back(all.slice(3, 0, rows.total).to(query->type()).get());
    }
    return results;
}

const importer_registration registered{{"com.microsoft.GroupQueryAttention", import_group_query_attention}};

} // namespace
} // namespace ingot::onnx
