// LinearAttention, the standard's and ONNX Runtime's: a recurrence over the tokens, with one matrix for each head.

#include "src/onnx/importers/attention.hpp"
#include "src/onnx/importers/recurrences.hpp"

namespace ingot::onnx {
namespace {

/// Input `i`, [batch, tokens, heads * size], as float32 [batch, tokens, heads, size].
term by_heads(node& n, std::size_t i, const expr& heads) {
    const term x = term{n, n.input_of_rank(i, 3)}.to(float_type);
    if (refuted(equal(x.dims()[2] % heads, 0)))
        fail("the last dimension of ", n.input(i)->get_shape(), " must be a multiple of the ", heads, " heads");
    return x.reshaped({x.dims()[0], x.dims()[1], heads, x.dims()[2] / heads});
}

/// The heads of the state, after a check of all three numbers of heads.
std::int64_t state_heads(node& n, std::int64_t query_heads, std::int64_t key_heads) {
    if (n.integer_or("v_num_heads", 0) == 0) {
        if (query_heads % key_heads != 0)
            fail("'q_num_heads' is ", query_heads, " but must be a multiple of the ", key_heads, " key heads");
        return key_heads;
    }
    const std::int64_t heads = head_count(n, "v_num_heads");
    if (query_heads != key_heads || heads % key_heads != 0)
        fail("with 'v_num_heads', there must be as many query as key heads, and it must be a multiple of them");
    return heads;
}

struct head_counts {
    std::int64_t queries = 0;
    std::int64_t keys = 0;
    std::int64_t states = 0;
};

/// `initial` is the state before the first token, or a scalar.
op::recurrence recurrence_of(node& n, const head_counts& heads, const term& initial) {
    const update_rule rule = read_update_rule(n, 4, 5);
    const std::int64_t readers = std::max(heads.queries, heads.states) / heads.states;
    const term queries = repeated_heads(by_heads(n, 0, heads.queries), heads.states * readers);
    const term keys = repeated_heads(by_heads(n, 1, heads.keys), heads.states);
    const term values = by_heads(n, 2, heads.states);
    const std::vector<expr>& dims = keys.dims();
    return {.queries = queries.reshaped({dims[0], dims[1], heads.states, readers, dims[3]}).get(),
            .keys = keys.get(),
            .values = values.get(),
            .state = initial.to(float_type).broadcast({dims[0], heads.states, dims[3], values.dims()[3]}).get(),
            .decay = rule.decays ? by_heads(n, 4, heads.states).get() : nullptr,
            .beta = rule.corrects ? term{n, n.input_of_rank(5, 3)}.to(float_type).placed_at(0, 4).get() : nullptr};
}

/// The first output, from the results of `x`.
instruction_ref joined(node& n, const op::recurrence& x, instruction_ref results) {
    const std::vector<expr>& dims = results->dims();
    const term y = scaled_results(n, {n, results}, x.keys->dims()[3]);
    return y.reshaped({dims[0], dims[1], dims[2] * dims[3] * dims[4]}).to(n.input(0)->type()).get();
}

outputs import_linear_attention(node& n) {
    head_counts heads{.queries = head_count(n, "q_num_heads"), .keys = head_count(n, "kv_num_heads")};
    heads.states = state_heads(n, heads.queries, heads.keys);
    const term initial{n, n.has_input(3) ? n.input_of_rank(3, 4) : n.scalar(n.input(0)->type(), 0)};
    const op::recurrence given = recurrence_of(n, heads, initial);
    const op::input_refs results = run_recurrence(n, given, n.output_count() > 2);
    return op::input_refs{joined(n, given, results[0]), n.convert(results[1], initial.type()),
                          results.size() > 2 ? n.convert(results[2], initial.type()) : nullptr};
}

/// In ONNX Runtime `kv_num_heads` counts the values' heads. The keys may have fewer, which only their shape tells.
head_counts contrib_head_counts(node& n) {
    head_counts heads{.queries = head_count(n, "q_num_heads"), .states = head_count(n, "kv_num_heads")};
    const expr depth = by_heads(n, 0, heads.queries).dims()[3];
    const expr key_size = n.input_of_rank(1, 3)->dims()[2];
    const bool is_fixed = depth.is_constant() && key_size.is_constant() && depth != 0;
    heads.keys = is_fixed ? key_size.constant() / depth.constant() : heads.states;
    if (heads.keys == 0 || heads.states % heads.keys != 0 ||
        std::max(heads.queries, heads.states) % std::min(heads.queries, heads.states) != 0)
        fail("the ", heads.states, " value heads must be a multiple of the ", heads.keys,
             " key heads, and a multiple or a divisor of the ", heads.queries, " query heads");
    return heads;
}

/// Gives the results, and the states after the last `window` tokens as [window, batch, heads, depth, width]. The
/// tokens before those keep no states, and so can go in chunks.
op::input_refs run_with_window(node& n, const op::recurrence& x, std::int64_t window) {
    const expr tokens = x.keys->dims()[1];
    const expr kept = min(tokens, window);
    const auto part = [&](const expr& start, const expr& end, instruction_ref state) {
        const auto cut = [&](instruction_ref all) { return all != nullptr ? n.slice(all, 1, start, end) : nullptr; };
        return op::recurrence{cut(x.queries), cut(x.keys), cut(x.values), state, cut(x.decay), cut(x.beta)};
    };
    const op::input_refs early = run_recurrence(n, part(0, tokens - kept, x.state), false);
    const op::input_refs late = run_recurrence(n, part(tokens - kept, tokens, early[1]), true);
    instruction_ref states = n.transpose(late[2], {1, 0, 2, 3, 4});
    std::vector<expr> unused = states->dims();
    unused[0] = window - kept;
    return {n.add(op::concat{1}, early[0], late[0]),
            n.add(op::concat{0}, n.broadcast(n.scalar(float_type, 0), unused), states)};
}

outputs import_contrib_linear_attention(node& n) {
    const std::int64_t window = state_window(n);
    const term initial{n, n.has_input(3) ? newest_state(n, 3, 4) : n.scalar(n.input(0)->type(), 0)};
    const op::recurrence given = recurrence_of(n, contrib_head_counts(n), initial);
    const op::input_refs results = window == 0 ? run_recurrence(n, given, false) : run_with_window(n, given, window);
    return op::input_refs{joined(n, given, results[0]), n.convert(results[1], initial.type())};
}

const importer_registration registered{{"LinearAttention", import_linear_attention},
                                       {"com.microsoft.LinearAttention", import_contrib_linear_attention}};

} // namespace
} // namespace ingot::onnx
