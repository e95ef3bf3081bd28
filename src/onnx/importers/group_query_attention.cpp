// ONNX Runtime's GroupQueryAttention: rotary embedding, the append to a cache, and causal attention over it.

#include "src/onnx/importers/attention.hpp"
#include "src/onnx/importers/cache_coding.hpp"
#include "src/ops/attention/caches.hpp"

#include <array>
#include <cmath>
#include <utility>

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
    k_scale,
    v_scale,
    q_norm_weight,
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

/// Where a call's tokens lie in their sequences, and in the cache. The tensors are int64 [batch, 1, 1, 1].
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
    /// The position of row 0, if that may be another than 0.
    std::optional<term> evicted;
};

/// A cache that holds little more than the window, from row 0 on. When it is full, all that the window has left goes.
/// A call works in a copy that has room for its tokens too. Another layer's cache has them already, and has evicted.
struct sliding_cache {
    sliding_cache(node& n, cache_rows& rows, const expr& tokens, bool is_shared)
        : capacity(n.input_of_rank(past_key, 4)->dims()[2]) {
        const std::int64_t window = n.integer_or("local_window_size", -1);
        if (window < 1)
            fail("'sliding_window_cache' needs a positive 'local_window_size'");
        const term checked{n, n.checked(rows.end.get(), less_equal(window, capacity),
                                        "the cache must hold 'local_window_size' rows at least")};
        const expr step = max(capacity - window + 1, 1);
        const auto evicted_at = [&](const term& length) {
            return (max(length - capacity, 0) + (step - 1)) / step * step;
        };
        rows.evicted = evicted_at(is_shared ? checked : rows.first);
        newly_evicted = evicted_at(checked) - *rows.evicted;
        rows.count = is_shared ? capacity : capacity + tokens;
        rows.end = checked - *rows.evicted;
        if (is_shared) {
            // It is an error if the first query's window begins with a key that is gone.
            const term oldest = max(rows.first - expr{window - 1}, 0);
            rows.end = rows.checked(n, where(oldest < *rows.evicted, -1, rows.end - 1)) + 1;
        }
        rows.first = rows.first - *rows.evicted;
    }

    instruction_ref kept(node& n, instruction_ref all) const {
        std::vector<expr> dims = all->dims();
        const term row = min(positions(n, capacity).placed_at(2, 4) + newly_evicted, dims[2] - 1);
        dims[2] = capacity;
        return n.add(make_op("gather_elements", {{"axis", 2}}), all, row.broadcast(dims).get());
    }

    /// Moves scores from the rows of the cache to the positions in the sequence. Evicted keys get 0, as hidden ones do.
    static term by_position(node& n, const term& scores, const cache_rows& rows) {
        std::vector<expr> dims = scores.dims();
        dims[3] = rows.total;
        const term row = positions(n, rows.total).placed_at(3, 4) - rows.evicted.value();
        const term moved{n, n.add(make_op("gather_elements", {{"axis", 3}}), scores.get(),
                                  clamp(row, 0, rows.count - 1).broadcast(dims).get())};
        return where((row < 0) | (row > rows.count - 1), 0, moved);
    }

    expr capacity;
    term newly_evicted = 0;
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
    // A layer that shares another's cache finds its tokens there.
    if (added->dims()[2] == 0)
        return cache;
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
    if (n.has_input(attention_bias) && rows.evicted) {
        const term bias{n, n.input_of_rank(attention_bias, 4)};
        std::vector<expr> dims{call.batch(), bias.dims()[1], bias.dims()[2], bias.dims()[3]};
        instruction_ref all = bias.broadcast(dims).get();
        const term column = min(call.key_positions() + *rows.evicted, std::exchange(dims[3], rows.count) - 1);
        call.add("bias", {n, n.add(make_op("gather_elements", {{"axis", 3}}), all, column.broadcast(dims).get())});
    } else if (n.has_input(attention_bias)) {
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

cache_coding coding_of(node& n, std::string_view attribute, input scale, input past, instruction_ref rows) {
    const element_type stored = (n.has_input(past) ? n.input(past) : rows)->type();
    const std::int64_t bits = n.integer_or("kv_cache_bit_width", 0);
    if (size_of(stored) == 1 && (stored == uint8_type) != (bits == 4))
        fail("'kv_cache_bit_width' is ", bits, ", which does not suit a cache of ", stored);
    return {n, attribute, scale, rows, stored};
}

outputs import_group_query_attention(node& n) {
    if (n.has_input(past_key) != n.has_input(past_value))
        fail("it must have both 'past_key' and 'past_value', or neither");
    auto [query, keys, values] = queries_keys_and_values(n);
    const expr batch = query->dims()[0];
    const expr tokens = query->dims()[2];
    const bool shares_cache = keys->dims()[2] == 0 && n.has_input(past_key);
    if (!shares_cache && refuted(equal(keys->dims()[2], tokens)))
        fail("the keys must be for the queries' ", tokens, " tokens, or beside a past for none");
    cache_rows rows{n, batch, tokens};

    query = normalized(n, query, q_norm_weight, "q_norm_epsilon");
    keys = normalized(n, keys, k_norm_weight, "k_norm_epsilon");
    const bool interleaved = n.flag("rotary_interleaved");
    if (n.flag("do_rotary")) {
        const term at = rotary_positions(n, rows, batch, tokens);
        const term cos = term{n, n.input_of_rank(cos_cache, 2)}.gather(0, at);
        const term sin = term{n, n.input_of_rank(sin_cache, 2)}.gather(0, at);
        query = rotate_heads(n, query, cos, sin, interleaved);
        keys = shares_cache ? keys : rotate_heads(n, keys, cos, sin, interleaved);
    }
    for (const input only_for_rotary : {cos_cache, sin_cache, position_ids})
        n.ignore_input(only_for_rotary);
    std::optional<sliding_cache> sliding;
    if (n.flag("sliding_window_cache"))
        sliding.emplace(n, rows, tokens, shares_cache);
    const cache_coding of_keys = coding_of(n, "k_quant_type", k_scale, past_key, keys);
    const cache_coding of_values = coding_of(n, "v_quant_type", v_scale, past_value, values);
    keys = appended(n, of_keys.encoded(keys), past_key, rows);
    values = appended(n, of_values.encoded(values), past_value, rows);

    attention_call call{n, query, of_keys.decoded(keys), of_values.decoded(values), scale_of(n)};
    call.settings.softcap = n.real_or("softcap", 0);
    add_masks(n, call, rows);
    add_sink(n, call);
    op::input_refs results{join_heads(n, call.result()), sliding ? sliding->kept(n, keys) : keys,
                           sliding ? sliding->kept(n, values) : values};

    const std::int64_t shown = n.integer_or("qk_output", 0);
    if (shown < 0 || shown > 2)
        fail("'qk_output' is ", shown, " but must be 0, 1 or 2");
    if (shown != 0) {
        const term x = call.scores_at(shown == 1 ? attention_call::stage::masked : attention_call::stage::weights);
        const term all = shown == 1 ? where(equal(x, -HUGE_VAL), 0, x) : x;
        const term placed = sliding ? sliding_cache::by_position(n, all, rows) : all.slice(3, 0, rows.total);
        results.push_back(placed.to(query->type()).get());
    }
    return results;
}

const importer_registration registered{{"com.microsoft.GroupQueryAttention", import_group_query_attention}};

} // namespace
} // namespace ingot::onnx
