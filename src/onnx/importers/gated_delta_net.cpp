// ONNX Runtime's GatedDeltaNet: linear attention with its gates' activations, on a dense or a ragged batch.

#include "src/onnx/importers/ragged_batch.hpp"
#include "src/onnx/importers/recurrences.hpp"
#include "src/ops/shape_rules.hpp"

#include <array>

namespace ingot::onnx {
namespace {

using op::join;
using op::sublist;

enum input : std::uint8_t { query, key, value, cu_seqlens, decay, beta, initial_state, a_log, dt_bias };

/// Takes tensors from a list of tokens, [tokens, ...], to [batch, longest, ...], and back.
class sequences {
public:
    /// `axes` are the node's own for the tokens: their number, or a batch and a length.
    sequences(node& n, const std::vector<expr>& axes) : node_(&n), dims_(axes) {
        if (n.has_input(cu_seqlens)) {
            if (axes.size() != 1)
                fail("with 'cu_seqlens', the tokens must lie along one axis");
            const ragged_batch& batch = ragged_.emplace(n, cu_seqlens, axes[0]);
            const term longest = max(batch.lengths.then(make_op("reduce_max", {{"axes", {0}}})), 0);
            dims_ = {batch.count, n.read_lengths(longest.get()).front()};
        } else if (axes.size() == 1) {
            const expr batch = n.input_of_rank(initial_state, 4)->dims()[0];
            dims_ = {batch, axes[0] / max(batch, 1)};
        }
    }

    /// Shorter sequences are filled up with zeros, which change no state.
    term batched(const term& x) const {
        if (!ragged_)
            return x.reshaped(join(dims_, sublist(x.dims(), 1)));
        const term place = positions(*node_, dims_[1]);
        const term is_token = place < ragged_->lengths.placed_at(0, 2);
        const term rows = x.gather(0, where(is_token, ragged_->starts.placed_at(0, 2) + place, 0));
        return where(is_token.placed_at(0, rows.dims().size()), rows, 0);
    }

    term listed(const term& x) const {
        term all = x.reshaped(join(std::vector{product(dims_)}, sublist(x.dims(), 2)));
        if (!ragged_)
            return all;
        const term place = at_most(*node_, ragged_->place, ragged_->of_tokens(ragged_->lengths) - 1, dims_[1]);
        return all.gather(0, ragged_->sequence * dims_[1] + place);
    }

private:
    node* node_;
    std::vector<expr> dims_;
    std::optional<ragged_batch> ragged_;
};

bool is_packed(const node& n) { return !n.has_input(key) && !n.has_input(value); }

std::vector<expr> token_axes(node& n) {
    const std::vector<expr>& dims = n.input(query)->dims();
    const std::size_t others = is_packed(n) ? 1 : 2;
    if (dims.size() != others + 1 && dims.size() != others + 2)
        fail("the query ", n.input(query)->get_shape(), " must have ", others + 1, " or ", others + 2, " dimensions");
    return sublist(dims, 0, dims.size() - others);
}

/// Input `i` in float32, with its tokens along one axis.
term token_list(node& n, input i, const std::vector<expr>& axes) {
    const term x = real_input(n, i).to(float_type);
    if (x.dims().size() <= axes.size())
        fail("input ", std::size_t{i}, " is ", x.get()->get_shape(), " but must have heads after its tokens");
    const std::vector<expr> each = sublist(x.dims(), axes.size());
    return x.reshaped(join(axes, each)).reshaped(join(std::vector{product(axes)}, each));
}

/// Each is [tokens, heads, size].
std::array<term, 3> queries_keys_and_values(node& n, const std::vector<expr>& axes) {
    const term first = token_list(n, query, axes);
    if (!is_packed(n)) {
        n.input_of_rank(key, axes.size() + 2);
        n.input_of_rank(value, axes.size() + 2);
        return {first, token_list(n, key, axes).reshaped(first.dims()), token_list(n, value, axes)};
    }
    const std::vector<expr> state = n.input_of_rank(initial_state, 4)->dims();
    const expr tokens = first.dims()[0];
    const expr size = (first.dims()[1] - state[1] * state[2]) / 2;
    const std::vector<expr> keys{tokens, size / max(state[3], 1), state[3]};
    return {first.slice(1, 0, size).reshaped(keys), first.slice(1, size, 2 * size).reshaped(keys),
            first.slice(1, 2 * size, first.dims()[1]).reshaped({tokens, state[1], state[2]})};
}

/// The logarithm of the decay, as [tokens, heads, 1 or depth].
term log_decay(node& n, const term& given, const expr& heads, const expr& depth) {
    term x = given.reshaped({given.dims()[0], heads, given.dims().size() == 2 ? 1 : depth});
    const std::string kind = n.choice("gate_activation", {"none", "softplus", "qwen", "sigmoid", "kda"});
    const double lower_bound = n.real_or("gate_lower_bound", -5);
    if (kind == "none")
        return x;
    const term rate = exp(real_input(n, a_log).reshaped({heads, 1}));
    const term bias = real_input(n, dt_bias);
    const term shifted = x + bias.reshaped({heads, product(bias.dims()) == heads ? 1 : x.dims()[2]});
    if (kind == "sigmoid" || kind == "kda")
        return lower_bound * term::call("sigmoid", {rate * shifted});
    return -rate * term{n, n.import_as("Softplus", {shifted.get()}, n.opset()).values.front()};
}

term of_unit_length(const term& x) {
    // The schema names none. This is the one in ONNX Runtime's CPU kernel.
    constexpr double epsilon = 1e-12;
    return x * term::call("rsqrt", {(x * x).sum({2}) + epsilon});
}

outputs import_gated_delta_net(node& n) {
    expect_default(n, "state_update_capacity", 0);
    const update_rule rule = read_update_rule(n, decay, beta);
    const std::vector<expr> axes = token_axes(n);
    auto [queries, keys, values] = queries_keys_and_values(n, axes);
    const expr heads = values.dims()[1];
    const expr depth = keys.dims()[2];
    if (keys.dims()[1] == 0 || refuted(equal(heads % keys.dims()[1], 0)))
        fail("the ", heads, " value heads must be a multiple of the ", keys.dims()[1], " key heads");
    if (n.flag("qk_l2_norm")) {
        queries = of_unit_length(queries);
        keys = of_unit_length(keys);
    }

    const sequences batch{n, axes};
    const term read = repeated_heads(batch.batched(queries), heads);
    // The op keeps its state transposed.
    const std::vector<expr> stored{read.dims()[0], heads, values.dims()[2], depth};
    const op::transpose flip{{0, 1, 3, 2}};
    const term state{n, n.has_input(initial_state) ? n.input_of_rank(initial_state, 4) : n.scalar(float_type, 0)};
    op::recurrence given{.queries = read.reshaped({stored[0], read.dims()[1], heads, 1, depth}).get(),
                         .keys = repeated_heads(batch.batched(keys), heads).get(),
                         .values = batch.batched(values).get(),
                         .state = state.to(float_type).broadcast(stored).then(flip).get(),
                         .decay = nullptr,
                         .beta = nullptr};
    if (rule.decays) {
        given.decay = batch.batched(log_decay(n, token_list(n, decay, axes), heads, depth)).get();
    } else {
        n.ignore("gate_activation");
        n.ignore("gate_lower_bound");
    }
    const bool squashes = n.choice("beta_activation", {"none", "sigmoid"}) == "sigmoid";
    if (rule.corrects) {
        const term rate = token_list(n, beta, axes).reshaped({product(axes), heads, 1});
        given.beta = batch.batched(squashes ? term::call("sigmoid", {rate}) : rate).get();
    }

    const op::input_refs results = run_recurrence(n, given, false);
    const term y = batch.listed(scaled_results(n, {n, results[0]}, depth));
    return op::input_refs{y.reshaped(join(axes, sublist(values.dims(), 1))).to(n.input(query)->type()).get(),
                          n.add(flip, results[1])};
}

const importer_registration registered{{"com.microsoft.GatedDeltaNet", import_gated_delta_net}};

} // namespace
} // namespace ingot::onnx
