// The standard's LinearAttention: a recurrence over the tokens, whose state is one matrix for each head.

#include "src/ops/attention/linear_attention.hpp"
#include "src/onnx/importers/attention.hpp"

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

    const op::recurrence given{.queries = queries.reshaped({batch, tokens, heads, readers, dims[2]}).get(),
                               .keys = keys.get(),
                               .values = values.get(),
                               .state = initial.to(float_type).broadcast(dims).get(),
                               .decay = decays ? by_heads(n, 4, heads).get() : nullptr,
                               .beta = corrects ? term{n, n.input_of_rank(5, 3)}.to(float_type).placed_at(0, 4).get()
                                                : nullptr};
    const op::input_refs results =
        op::linear_attention(n, given, n.output_count() > 2, [&] { return n.new_size("step"); }, n.source().name);

    const double scale = n.real_or("scale", 0);
    term y{n, results[0]};
    y = scale != 0 ? y * scale : y / sqrt(term{n, n.scalar(float_type, 1)} * dims[2]);
    return op::input_refs{y.reshaped({batch, tokens, heads * readers * dims[3]}).to(n.input(0)->type()).get(),
                          n.convert(results[1], initial.type()),
                          results.size() > 2 ? n.convert(results[2], initial.type()) : nullptr};
}

const importer_registration registered{{"LinearAttention", import_linear_attention}};

} // namespace
} // namespace ingot::onnx
