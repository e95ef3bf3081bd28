// The standard's LinearAttention: a recurrence over the tokens, whose state is one matrix for each head.

#include "src/onnx/importers/attention.hpp"
#include "src/ops/control_flow.hpp"

#include <cmath>

namespace ingot::onnx {
namespace {

/// Input `i`, [batch, tokens, heads * size], as float32 [batch, tokens, heads, size].
term by_heads(node& n, std::size_t i, const expr& heads) {
    const term x = term{n, n.input_of_rank(i, 3)}.to(float_type);
    if (refuted(equal(x.dims()[2] % heads, 0)))
        fail("the last dimension of ", n.input(i)->get_shape(), " must be a multiple of the ", heads, " heads");
    return x.reshaped({x.dims()[0], x.dims()[1], heads, x.dims()[2] / heads});
}

/// Repeats each head of [batch, tokens, heads, size] until there are `heads`.
term repeated(const term& x, const expr& heads) {
    const std::vector<expr>& dims = x.dims();
    return x.reshaped({dims[0], dims[1], dims[2], 1, dims[3]})
        .broadcast({dims[0], dims[1], dims[2], heads / dims[2], dims[3]})
        .reshaped({dims[0], dims[1], heads, dims[3]});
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

outputs import_linear_attention(node& n) {
    n.ignore("chunk_size");
    const std::string rule = n.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
    const bool decays = rule.starts_with("gated");
    const bool corrects = rule.ends_with("delta");
    if (n.has_input(4) != decays || n.has_input(5) != corrects)
        fail("the rule '", rule, "' takes ", decays ? "a" : "no", " decay and ", corrects ? "a" : "no", " beta");
    const std::int64_t query_heads = head_count(n, "q_num_heads");
    const std::int64_t key_heads = head_count(n, "kv_num_heads");
    const std::int64_t heads = state_heads(n, query_heads, key_heads);
    const std::int64_t readers = std::max(query_heads, heads) / heads;
    const term queries = repeated(by_heads(n, 0, query_heads), heads * readers);
    const term keys = repeated(by_heads(n, 1, key_heads), heads);
    const term values = by_heads(n, 2, heads);
    const expr batch = keys.dims()[0];
    const expr tokens = keys.dims()[1];
    const std::vector<expr> dims{batch, heads, keys.dims()[3], values.dims()[3]};
    const term initial = n.has_input(3) ? term{n, n.input_of_rank(3, 4)} : term{n, n.scalar(n.input(0)->type(), 0)};

    // The inputs of the loop come before it.
    instruction_ref start = initial.to(float_type).broadcast(dims).get();
    instruction_ref decay = decays ? exp(by_heads(n, 4, heads)).get() : nullptr;
    instruction_ref beta = corrects ? term{n, n.input_of_rank(5, 3)}.to(float_type).get() : nullptr;
    op::loop_builder loop{n, n.new_size("token"), tokens, n.source().name};
    term state{loop, loop.carry(start)};
    const auto item = [&](instruction_ref all) { return term{loop, loop.item(all, 1)}; };
    if (decays)
        state = state * item(decay).placed_at(0, 4);
    const term key = item(keys.get()).placed_at(0, 4);
    term update = item(values.get()).reshaped({batch, heads, 1, dims[3]});
    if (corrects)
        update = item(beta).placed_at(0, 4) * (update - (state * key).sum({2}));
    state = state + key * update;
    const term query = item(queries.get()).reshaped({batch, heads, readers, dims[2]});
    op::input_refs items{loop.add(op::dot{}, query.get(), state.get())};
    if (n.output_count() > 2)
        items.push_back(state.to(initial.type()).get());
    const op::input_refs results = loop.finish({state.get()}, items);

    const double scale = n.real_or("scale", 0);
    term y{n, n.transpose(results[1], {1, 0, 2, 3, 4})};
    y = scale != 0 ? y * scale : y / sqrt(term{n, n.scalar(float_type, 1)} * dims[2]);
    return op::input_refs{y.reshaped({batch, tokens, heads * readers * dims[3]}).to(n.input(0)->type()).get(),
                          n.convert(results[0], initial.type()),
                          results.size() > 2 ? n.transpose(results[2], {1, 0, 2, 3, 4}) : nullptr};
}

const importer_registration registered{{"LinearAttention", import_linear_attention}};

} // namespace
} // namespace ingot::onnx
