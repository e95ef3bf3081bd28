// A few tokens go one by one. More go in chunks: within one, all is matrix products, and only the state passes from a
// chunk to the next. With S the state before a chunk, G its tokens' decay since then, and D[t, s] that from s to t:
//
//     A = beta (K K' D) below the diagonal        U = inverse(1 + A) beta (V - (K G) S)
//     results = (Q G) S + (Q K' D) U              next S = G[last] S + (K D[last, :])' U
#include "src/ops/attention/linear_attention.hpp"

#include "src/ops/attention/mend_recurrence.hpp"
#include "src/ops/ordering/ordering.hpp"
#include "src/ops/term.hpp"

namespace ingot::op {
namespace {

/// With fewer tokens, most of a chunk would be padding.
constexpr std::int64_t least_for_chunks = 16;

term permuted(const term& x, std::vector<std::int64_t> order) { return x.then(transpose{std::move(order)}); }

/// Both have the same batch dimensions.
term times(builder& b, const term& left, const term& right) { return {b, b.add(dot{}, left.get(), right.get())}; }

/// One token, whose tensors `item` gives without their axis of tokens. Gives its result and the next state.
input_refs step(builder& b, const recurrence& x, term state,
                const std::function<instruction_ref(instruction_ref)>& item) {
    const auto column = [&](instruction_ref all) { return term{b, item(all)}.placed_at(0, 4); };
    const std::vector<expr> dims = state.dims();
    if (x.decay != nullptr)
        state = state * exp(column(x.decay));
    term update = term{b, item(x.values)}.reshaped({dims[0], dims[1], 1, dims[3]});
    if (x.beta != nullptr)
        update = column(x.beta) * (update - (state * column(x.keys)).sum({2}));
    state = state + column(x.keys) * update;
    return {times(b, {b, item(x.queries)}, state).get(), state.get()};
}

input_refs by_tokens(builder& b, const recurrence& x, bool keeps_states, const expr& index, const std::string& origin) {
    loop_builder loop{b, index, x.keys->dims()[1], origin};
    const input_refs next =
        step(loop, x, {loop, loop.carry(x.state)}, [&](instruction_ref all) { return loop.item(all, 1); });
    const input_refs all = loop.finish({next[1]}, keeps_states ? next : input_refs{next[0]});
    input_refs results{b.transpose(all[1], {1, 0, 2, 3, 4}), all[0]};
    if (keeps_states)
        results.push_back(b.transpose(all[2], {1, 0, 2, 3, 4}));
    return results;
}

/// A step of decoding needs no control flow.
input_refs one_token(builder& b, const recurrence& x, bool keeps_states) {
    const input_refs next = step(b, x, {b, x.state}, [&](instruction_ref all) {
        std::vector<expr> dims = all->dims();
        dims.erase(dims.begin() + 1);
        return b.reshape(all, dims);
    });
    const auto with_token = [&](instruction_ref one) {
        std::vector<expr> dims = one->dims();
        dims.insert(dims.begin() + 1, 1);
        return b.reshape(one, dims);
    };
    input_refs results{with_token(next[0]), next[1]};
    if (keeps_states)
        results.push_back(with_token(next[1]));
    return results;
}

/// Along the tokens of each chunk.
term running_sum(const term& x) { return x.then(scan{scan_kind::sum, 2}); }

/// The running sum of a chunk's decays in log space, as two parts. The difference of two sums is then as accurate as
/// that of the terms between them, however large those before are.
struct running_decay {
    term high;
    term low;

    /// Below `floor`, a decay is 0 in float32 anyway, and -inf would make the differences NaN.
    static running_decay of(const term& decay) {
        constexpr double floor = -128;
        constexpr double grid = 256;
        const term bounded = where(decay < floor, floor, decay);
        // Sums of these are exact.
        const term coarse = nearbyint(bounded * grid) * (1 / grid);
        return {running_sum(coarse), running_sum(bounded - coarse)};
    }

    running_decay viewed(const std::function<term(const term&)>& view) const { return {view(high), view(low)}; }
    term factor() const { return exp(high + low); }
    term since(const running_decay& earlier) const { return exp((high - earlier.high) + (low - earlier.low)); }
};

/// Its tensors are [chunks, batch * heads, tokens of a chunk, elements].
class chunked_form {
public:
    chunked_form(builder& b, const recurrence& x)
        : builder_(&b), given_(x), dims_(x.queries->dims()),
          size_(x.decay != nullptr && x.decay->dims()[3] != 1 ? 16 : 32), chunks_(ceil_div(dims_[1], size_)) {}

    input_refs build(const expr& index, const std::string& origin) {
        builder& b = *builder_;
        const term keys = in_chunks(given_.keys);
        term updates = in_chunks(given_.values);
        if (given_.decay != nullptr)
            decay_ = running_decay::of(in_chunks(given_.decay));
        std::optional<term> erased;
        if (given_.beta != nullptr) {
            const term beta = in_chunks(given_.beta);
            const term solver = inverse(beta * affinities(keys, keys));
            updates = times(b, solver, beta * updates);
            erased = times(b, solver, beta * decayed(keys));
        }
        const input_refs walked = walk(keys, updates, erased, index, origin);
        return mended(read({b, walked[1]}, erased ? term{b, walked[2]} : updates, keys),
                      b.reshape(walked[0], given_.state->dims()));
    }

private:
    /// A product within a chunk would turn an infinity into NaN, and pass it to earlier tokens.
    input_refs mended(instruction_ref results, instruction_ref state) const {
        builder& b = *builder_;
        const auto for_heads = [&](instruction_ref x) {
            return term{b, x}.broadcast({dims_[0], dims_[1], dims_[2], x->dims()[3]});
        };
        const auto nan_unless_finite = [&](const term& x, const std::vector<std::int64_t>& axes) {
            return (x * 0).sum(axes).reshaped({dims_[0], dims_[2]});
        };
        input_refs inputs{nullptr, given_.queries, given_.keys, given_.values, given_.state};
        term probe = nan_unless_finite({b, given_.queries}, {1, 3, 4}) + nan_unless_finite({b, given_.keys}, {1, 3}) +
                     nan_unless_finite({b, given_.values}, {1, 3}) + nan_unless_finite({b, given_.state}, {2, 3});
        // A decay of -inf only empties the state.
        if (given_.decay != nullptr)
            probe =
                probe + nan_unless_finite(max(term{b, inputs.emplace_back(for_heads(given_.decay).get())}, 0), {1, 3});
        if (given_.beta != nullptr)
            probe = probe + nan_unless_finite({b, inputs.emplace_back(for_heads(given_.beta).get())}, {1, 3});
        const term is_spoilt = term::call("isnan", {probe});
        inputs[0] = is_spoilt.get();
        const input_refs exact =
            add_with_results(b, mend_recurrence{given_.decay != nullptr, given_.beta != nullptr}, inputs);
        return {where(is_spoilt.reshaped({dims_[0], 1, dims_[2], 1, 1}), term{b, exact[0]}, term{b, results}).get(),
                where(is_spoilt.placed_at(0, 4), term{b, exact[1]}, term{b, state}).get()};
    }

    /// From [batch, tokens, 1 or heads, elements]. Tokens of zeros change no state.
    term in_chunks(instruction_ref x) const {
        builder& b = *builder_;
        const expr elements = x->dims()[3];
        x = pad_to(b, b.broadcast(x, {dims_[0], dims_[1], dims_[2], elements}),
                   {dims_[0], chunks_ * size_, dims_[2], elements});
        return permuted(term{b, x}.reshaped({dims_[0], chunks_, size_, dims_[2], elements}), {1, 0, 3, 2, 4})
            .reshaped({chunks_, dims_[0] * dims_[2], size_, elements});
    }

    term row() const { return positions(*builder_, size_).reshaped({size_, 1}); }
    term column() const { return positions(*builder_, size_); }
    term last(const term& x) const { return x.slice(2, size_ - 1, size_); }
    term decayed(const term& x) const { return decay_ ? x * decay_->factor() : x; }

    /// At [t, s], the product of `readers` at t with the key at s as it has decayed by then; 0 for a later s.
    term affinities(const term& readers, const term& keys) const {
        const auto across = [&](const term& x) { return x.reshaped({chunks_, x.dims()[1], 1, size_, x.dims()[3]}); };
        const auto down = [&](const term& x) { return x.reshaped({chunks_, x.dims()[1], size_, 1, x.dims()[3]}); };
        const auto square = [&](const term& x) { return x.reshaped({chunks_, x.dims()[1], size_, size_}); };
        const auto masked = [&](const term& x) { return where(row() < column(), 0, x); };
        const auto product = [&] { return times(*builder_, readers, permuted(keys, {0, 1, 3, 2})); };
        if (!decay_)
            return masked(product());
        const term between = decay_->viewed(down).since(decay_->viewed(across));
        return masked(between.dims()[4] == 1 ? product() * square(between)
                                             : square((down(readers) * across(keys) * between).sum({4})));
    }

    /// Of one plus the part of `x` below its diagonal. It doubles the diagonal blocks that are inverted, which is as
    /// stable as substitution: the inverse of [[P, 0], [R, Q]] has -Q' R P' below P' and Q', the inverses of those.
    term inverse(const term& x) const {
        const auto joining = [&](std::int64_t block) {
            const term own = row() / static_cast<double>(block);
            const term other = column() / static_cast<double>(block);
            return where(equal(own % 2, 1), where(equal(own, other + 1), x, 0), 0);
        };
        term result = equal(row(), column()).to(float_type) - joining(1);
        for (std::int64_t block = 2; block < size_; block *= 2)
            result = result - times(*builder_, result, times(*builder_, joining(block), result));
        return result;
    }

    /// Gives the last state and those before each chunk, and with `erased` the updates, corrected for the states.
    input_refs walk(const term& keys, const term& updates, const std::optional<term>& erased, const expr& index,
                    const std::string& origin) const {
        builder& b = *builder_;
        const auto flipped = [](const term& x) { return permuted(x, {0, 1, 3, 2}); };
        const std::optional<running_decay> whole =
            decay_ ? std::optional(decay_->viewed([&](const term& x) { return last(x); })) : std::nullopt;
        const term written = flipped(whole ? keys * whole->since(*decay_) : keys);
        instruction_ref kept = whole ? flipped(whole->factor()).get() : nullptr;
        instruction_ref start = b.reshape(given_.state, {keys.dims()[1], keys.dims()[3], updates.dims()[3]});

        loop_builder loop{b, index, chunks_, origin};
        const term state{loop, loop.carry(start)};
        const auto item = [&](const term& all) { return term{loop, loop.item(all.get())}; };
        const term own = erased ? item(updates) - times(loop, item(*erased), state) : item(updates);
        const term next = (kept != nullptr ? state * item({b, kept}) : state) + times(loop, item(written), own);
        return loop.finish({next.get()}, erased ? input_refs{state.get(), own.get()} : input_refs{state.get()});
    }

    instruction_ref read(const term& states, const term& updates, const term& keys) const {
        builder& b = *builder_;
        const expr width = updates.dims()[3];
        input_refs results;
        for (std::int64_t reader = 0; reader < dims_[3].constant(); ++reader) {
            const term queries = in_chunks(
                b.reshape(b.slice(given_.queries, 3, reader, reader + 1), {dims_[0], dims_[1], dims_[2], dims_[4]}));
            const term y = times(b, decayed(queries), states) + times(b, affinities(queries, keys), updates);
            const term by_token = permuted(y.reshaped({chunks_, dims_[0], dims_[2], size_, width}), {1, 0, 3, 2, 4})
                                      .reshaped({dims_[0], chunks_ * size_, dims_[2], 1, width});
            results.push_back(crop_to(b, by_token.get(), {dims_[0], dims_[1], dims_[2], 1, width}));
        }
        return b.add(concat{3}, results);
    }

    builder* builder_;
    recurrence given_;
    /// The queries'.
    std::vector<expr> dims_;
    /// A decay for each element of a key costs an exponential for each pair of tokens, and so gets smaller chunks.
    std::int64_t size_;
    expr chunks_;
    std::optional<running_decay> decay_;
};

recurrence captured(body_builder& body, const recurrence& x) {
    const auto inside = [&](instruction_ref outer) { return outer != nullptr ? body.capture(outer) : nullptr; };
    return {inside(x.queries), inside(x.keys), inside(x.values), inside(x.state), inside(x.decay), inside(x.beta)};
}

} // namespace

input_refs linear_attention(builder& b, const recurrence& x, bool keeps_states, const size_namer& new_size,
                            const std::string& origin) {
    const expr tokens = x.keys->dims()[1];
    const expr is_long = less_equal(least_for_chunks, tokens);
    if (tokens == 1)
        return one_token(b, x, keeps_states);
    if (keeps_states || refuted(is_long))
        return by_tokens(b, x, keeps_states, new_size(), origin);
    if (proved(is_long))
        return chunked_form{b, x}.build(new_size(), origin);
    body_builder many{b.get_module(), "chunks", origin};
    body_builder few{b.get_module(), "tokens", origin};
    const input_refs first = chunked_form{many, captured(many, x)}.build(new_size(), origin);
    const input_refs second = by_tokens(few, captured(few, x), false, new_size(), origin);
    return add_branch(is_long, many, first, few, second, new_size);
}

} // namespace ingot::op
