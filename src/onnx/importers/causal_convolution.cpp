// Depthwise convolutions along the tokens, whose state is the last inputs of the call before.

#include "src/onnx/importers/products.hpp"
#include "src/onnx/importers/ragged_batch.hpp"
#include "src/onnx/importers/recurrences.hpp"
#include "src/ops/shape_rules.hpp"

namespace ingot::onnx {
namespace {

using op::join;
using op::sublist;

struct causal_filter {
    explicit causal_filter(node& n) : taps(n.input_of_rank(1, 3)->dims()[2]), dilation(n.integer_or("dilation", 1)) {
        if (dilation < 1 || taps == 0)
            fail("'dilation' must be at least 1, and the weights ", n.input(1)->get_shape(), " not empty");
    }

    /// How many earlier tokens it reaches.
    expr history() const { return (taps - 1) * dilation; }

    expr taps;
    std::int64_t dilation;
};

term activated(node& n, const term& y) {
    return n.choice("activation", {"none", "silu", "swish"}) == "none" ? y : y * y.then(make_op("sigmoid"));
}

struct convolved {
    term result;
    /// The state before the call, and then the call's tokens.
    term inputs;
    expr history;

    term last_state() const {
        const std::vector<expr>& dims = inputs.dims();
        return inputs.slice(2, dims[2] - history, dims[2]).reshaped({dims[0], dims[1], history});
    }
};

/// `x` and `past`, which may be null, are [batch, channels, tokens].
convolved convolve_after(node& n, instruction_ref past, instruction_ref x) {
    const causal_filter filter{n};
    const std::vector<expr> dims = x->dims();
    const std::vector<expr> state{dims[0], dims[1], filter.history()};
    past = past != nullptr ? n.reshape(past, state) : n.broadcast(n.scalar(x->type(), 0), state);
    const term all{n, n.add(op::concat{2}, past, x)};

    const term weights = real_input(n, 1).reshaped({dims[1], 1, filter.taps});
    const term index = positions(n, dims[2]).placed_at(0, 2) + positions(n, filter.taps) * expr{filter.dilation};
    term y = (all.gather(2, index).to(weights.type()) * weights).sum({3}).reshaped(dims);
    if (n.has_input(2))
        y = y + real_input(n, 2).reshaped({dims[1], 1});
    return {activated(n, y).to(x->type()), all, filter.history()};
}

outputs import_causal_conv(node& n) {
    const convolved y = convolve_after(n, n.has_input(3) ? n.input_of_rank(3, 3) : nullptr, n.input_of_rank(0, 3));
    return op::input_refs{y.result.get(), y.last_state().get()};
}

/// [window, batch, channels, history]: the state after each of the last tokens, and zeros where the call has too few.
term last_states(node& n, const convolved& y, std::int64_t window) {
    const term seen = positions(n, window).placed_at(0, 2) + (y.result.dims()[2] + 1 - window);
    const term states = y.inputs.gather(2, max(seen, 0) + positions(n, y.history));
    return where(seen > 0, states, 0).then(op::transpose{{2, 0, 1, 3}});
}

outputs import_contrib_causal_conv(node& n) {
    expect_default(n, "ndim", 1);
    expect_default(n, "state_channels_last", -1);
    for (const char* name : {"state_update_capacity", "state_length", "input_channel_offset", "input_channels"})
        expect_default(n, name, 0);
    const bool channels_last = n.flag("channels_last");
    // With `channels_last`, the channels may have several axes.
    const std::size_t rank = channels_last ? std::max<std::size_t>(n.input(0)->dims().size(), 3) : 3;
    const std::vector<expr> channels = sublist(n.input_of_rank(0, rank)->dims(), 2);
    const auto channels_first = [&](instruction_ref x) {
        return channels_last ? n.transpose(n.reshape(x, {x->dims()[0], x->dims()[1], product(channels)}), {0, 2, 1})
                             : x;
    };
    const auto as_given = [&](const term& x) {
        if (!channels_last)
            return x.get();
        instruction_ref y = transposed_matrices(n, x.get());
        return n.reshape(y, join(sublist(y->dims(), 0, y->dims().size() - 1), channels));
    };
    instruction_ref past = n.has_input(3) ? channels_first(newest_state(n, 3, rank)) : nullptr;
    const convolved y = convolve_after(n, past, channels_first(n.input(0)));
    const std::int64_t window = state_window(n);
    return op::input_refs{as_given(y.result), as_given(window == 0 ? y.last_state() : last_states(n, y, window))};
}

/// The input is [tokens, channels], with the sequences one after another.
outputs import_varlen_causal_conv(node& n) {
    expect_default(n, "state_update_capacity", 0);
    expect_default(n, "delta_offset", 0);
    expect_default(n, "group_size", 1);
    const causal_filter filter{n};
    const term x{n, n.input_of_rank(0, 2)};
    const expr channels = x.dims()[1];
    const expr history = filter.history();
    const ragged_batch batch{n, 2, x.dims()[0]};
    const term past = term{n, n.input_of_rank(4, 3)}
                          .reshaped({batch.count, channels, history})
                          .then(op::transpose{{0, 2, 1}})
                          .reshaped({batch.count * history, channels});
    const term all{n, n.add(op::concat{0}, past.get(), x.get())};
    // The rows at places in sequences, where a negative place lies in the state.
    const auto rows = [&](const term& sequence, const term& place) {
        const term in_call = batch.starts.gather(0, sequence) + past.dims()[0];
        return all.gather(0, place + where(place < 0, (sequence + 1) * history, in_call));
    };

    const term reach = positions(n, filter.taps) * expr{filter.dilation} - history;
    const term place = at_most(n, batch.place, batch.of_tokens(batch.lengths) - 1, x.dims()[0]);
    const term windows = rows(batch.sequence.placed_at(0, 2), place.placed_at(0, 2) + reach);
    const term weights = real_input(n, 1).reshaped({channels, filter.taps}).then(op::transpose{{1, 0}});
    term y = (windows.to(weights.type()) * weights).sum({1}).reshaped(x.dims());
    if (n.has_input(3))
        y = y + real_input(n, 3).reshaped({channels});
    const term state = rows(positions(n, batch.count).placed_at(0, 2),
                            batch.lengths.placed_at(0, 2) + (positions(n, history) - history));
    return op::input_refs{activated(n, y).to(x.type()).get(), transposed_matrices(n, state.get())};
}

const importer_registration registered{
    {"CausalConvWithState", import_causal_conv},
    {"com.microsoft.CausalConvWithState", import_contrib_causal_conv},
    {"com.microsoft.VarlenCausalConvWithState", import_varlen_causal_conv},
};

} // namespace
} // namespace ingot::onnx
