// ONNX Runtime's MultiHeadAttention, and its Attention and QAttention, which have the projection too.

#include "src/onnx/importers/attention.hpp"
#include "src/onnx/importers/products.hpp"
#include "src/ops/attention/caches.hpp"
#include "src/ops/quantization.hpp"

#include <array>

namespace ingot::onnx {
namespace {

struct operands {
    instruction_ref query = nullptr;
    instruction_ref keys = nullptr;
    instruction_ref values = nullptr;
    /// The keys that precede the first query.
    expr past = 0;
    /// In a cache of a fixed length, that number is a tensor in place of `past`.
    std::optional<term> filled;

    void prepend(builder& b, instruction_ref past_keys, instruction_ref past_values) {
        past = past_keys->dims()[2];
        keys = b.add(op::concat{2}, past_keys, keys);
        values = b.add(op::concat{2}, past_values, values);
    }

    /// Writes them into the caches, from row `start` on.
    void insert(builder& b, instruction_ref past_keys, instruction_ref past_values, const term& start) {
        filled = start.reshaped({1, 1, 1, 1}).to(int64_type);
        instruction_ref starts = filled->reshaped({1}).broadcast({keys->dims()[0]}).get();
        keys = b.add(op::write_rows{2}, past_keys, keys, starts);
        values = b.add(op::write_rows{2}, past_values, values, starts);
    }
};

/// Where input `i` pads. It is a mask, or for each batch entry the end of its keys, perhaps followed by their starts.
term padding_of(node& n, std::size_t i, const attention_call& call) {
    const term given = input_term(n, i);
    const std::vector<expr>& dims = given.dims();
    const expr batch = call.batch();
    if (dims.size() == 2 || dims.size() == 3)
        return (given < 1).reshaped({dims[0], 1, dims.size() == 2 ? 1 : dims[1], dims.back()});
    if (dims.size() != 1)
        fail("a mask of ", given.get()->get_shape(), " is not supported");
    const term key = call.key_positions();
    // The longest form goes on with the offsets of the sequences, which padded inputs do not need.
    if (dims[0] == batch || dims[0] == 3 * batch + 2)
        return key > for_each_entry(given.slice(0, 0, batch), batch) - 1;
    // Where the list has no starts, they are 0.
    const term ends_and_starts = given.slice(0, 0, select(equal(dims[0], 3 * batch + 2), batch, dims[0]));
    const term both_halves = filled_up(ends_and_starts, 2 * batch, 0).reshaped({2, batch});
    return (key > for_each_entry(both_halves.slice(0, 0, 1), batch) - 1) |
           (key < for_each_entry(both_halves.slice(0, 1, 2), batch));
}

/// With the padding of input `mask` and the bias of input `bias`.
attention_call masked_attention(node& n, const operands& x, std::size_t mask, std::optional<std::size_t> bias) {
    attention_call call{n, x.query, x.keys, x.values, scale_of(n)};
    // Beside a cache of a fixed length, masks end with the rows that are in use.
    const auto for_all_keys = [&](const term& mask) { return x.filled ? filled_up(mask, call.keys(), 0) : mask; };
    if (bias && n.has_input(*bias))
        call.add("bias", for_all_keys({n, n.input_of_rank(*bias, 4)}));
    const term filter{n, n.scalar(call.score_type(), n.real_or("mask_filter_value", -10000))};
    if (n.has_input(mask))
        call.add("bias", for_all_keys(where(padding_of(n, mask, call), filter, 0)));
    if (x.filled) {
        call.add("unused", call.key_positions() > *x.filled + (call.queries() - 1));
        if (n.flag("unidirectional"))
            call.add("hidden", call.key_positions() > call.query_positions() + *x.filled);
        return call;
    }
    // One query sees all keys, even where they are another sequence's.
    const expr reach = x.past + select(equal(call.queries(), 1), call.keys() - x.past - 1, 0);
    if (n.flag("unidirectional"))
        call.add("hidden", call.key_positions() > call.query_positions() + reach);
    return call;
}

/// Part `i` of [batch, tokens, heads, parts, size].
instruction_ref unpacked(builder& b, instruction_ref packed, std::int64_t i, std::int64_t parts) {
    const std::vector<expr> dims = packed->dims();
    if (refuted(equal(dims[3], parts)))
        fail("the packed input ", packed->get_shape(), " must have ", parts, " parts along axis 3");
    return b.reshape(b.slice(packed, 3, i, i + 1), {dims[0], dims[1], dims[2] * dims[4]});
}

operands operands_of_multi_head(node& n) {
    std::array<instruction_ref, 3> x{};
    if (n.input(0)->dims().size() == 5)
        x = {unpacked(n, n.input(0), 0, 3), unpacked(n, n.input(0), 1, 3), unpacked(n, n.input(0), 2, 3)};
    else if (n.input(1)->dims().size() == 5)
        x = {n.input_of_rank(0, 3), unpacked(n, n.input(1), 0, 2), unpacked(n, n.input(1), 1, 2)};
    else
        x = {n.input_of_rank(0, 3), n.input(1), n.input_of_rank(2, n.input(1)->dims().size() == 4 ? 4 : 3)};

    expr first = 0;
    for (instruction_ref& each : x) {
        // Keys and values that come by heads are a cache, and have their bias already.
        if (each->dims().size() == 4)
            continue;
        if (each->dims().size() != 3)
            fail("the keys ", each->get_shape(), " must have 3 to 5 dimensions");
        const expr last = first + each->dims()[2];
        if (n.has_input(3))
            each = (term{n, each} + term{n, n.input_of_rank(3, 1)}.slice(0, first, last).broadcast(each->dims())).get();
        first = last;
        each = split_heads(n, each, head_count(n, "num_heads"));
    }
    return {x[0], x[1], x[2]};
}

/// In a beam search, each earlier row of the cache is read from the beam that [batch, beams, rows] names.
instruction_ref from_beams(node& n, instruction_ref cache, const term& filled) {
    const term beams = term{n, n.input_of_rank(9, 3)}.to(int64_type);
    const std::vector<expr> dims = cache->dims();
    const expr width = beams.dims()[1];
    const term row = positions(n, dims[2]).placed_at(2, 4);
    const term own = positions(n, dims[0]).placed_at(0, 4);
    const term named = beams.reshaped({dims[0], 1, dims[2], 1});
    const term source = where((named < 0) | (named > width - 1), dims[0], own / width * width + named);
    const std::vector<expr> rows{dims[0], dims[1], dims[2], 1};
    instruction_ref places =
        n.add(op::concat{3}, where(row < filled, source, own).broadcast(rows).get(),
              positions(n, dims[1]).placed_at(1, 4).broadcast(rows).get(), row.broadcast(rows).get());
    return n.add(make_op("gathernd"), cache, places);
}

outputs import_multi_head_attention(node& n) {
    operands x = operands_of_multi_head(n);
    const expr added = x.keys->dims()[2];
    if (n.has_input(8))
        x.insert(n, n.input_of_rank(6, 4), n.input_of_rank(7, 4), input_term(n, 8));
    else if (n.has_input(6) || n.has_input(7))
        x.prepend(n, n.input_of_rank(6, 4), n.input_of_rank(7, 4));
    op::input_refs results{nullptr, x.keys, x.values};
    if (x.filled && n.has_input(9)) {
        x.keys = from_beams(n, x.keys, *x.filled);
        x.values = from_beams(n, x.values, *x.filled);
    }
    const attention_call call = masked_attention(n, x, 4, 5);
    results[0] = join_heads(n, call.result());
    if (n.output_count() > results.size()) {
        const term scores = call.scores_at(attention_call::stage::masked).to(x.query->type());
        results.push_back((x.filled ? scores.slice(3, 0, n.length(8) + added) : scores).get());
    }
    return results;
}

/// Cuts the projections [batch, tokens, all hidden sizes] apart, and attends. Input `past` has keys and values.
outputs self_attention(node& n, const term& projected, std::size_t mask, std::size_t past,
                       std::optional<std::size_t> bias) {
    for (const std::string_view attribute : {"do_rotary", "past_present_share_buffer"})
        if (n.flag(attribute))
            refuse("the attribute '", attribute, "' is not supported");
    n.ignore("rotary_embedding_dim");
    const expr width = projected.dims()[2];
    std::vector<expr> sizes(3, width / 3);
    if (const auto given = n.find<integer_list>("qkv_hidden_sizes"))
        sizes.assign(given->begin(), given->end());
    if (sizes.size() != 3 || refuted(equal(sizes[0] + sizes[1] + sizes[2], width)))
        fail("the ", width, " columns of the weights must be three hidden sizes, not ", sizes);
    const auto part = [&](const expr& first, const expr& size) {
        return split_heads(n, projected.slice(2, first, first + size).get(), head_count(n, "num_heads"));
    };
    operands x{part(0, sizes[0]), part(sizes[0], sizes[1]), part(sizes[0] + sizes[1], sizes[2])};
    if (n.has_input(past)) {
        const term stacked{n, n.input_of_rank(past, 5)};
        const std::vector<expr> dims(stacked.dims().begin() + 1, stacked.dims().end());
        x.prepend(n, stacked.slice(0, 0, 1).reshaped(dims).get(), stacked.slice(0, 1, 2).reshaped(dims).get());
    }
    op::input_refs results{join_heads(n, masked_attention(n, x, mask, bias).result())};
    if (sizes[1] == sizes[2]) {
        std::vector<expr> dims = x.keys->dims();
        dims.insert(dims.begin(), 1);
        results.push_back(n.add(op::concat{0}, n.reshape(x.keys, dims), n.reshape(x.values, dims)));
    }
    return results;
}

outputs import_attention(node& n) {
    const term product = matmul(n, n.input_of_rank(0, 3), n.input_of_rank(1, 2));
    return self_attention(n, n.has_input(2) ? product + input_term(n, 2).broadcast(product.dims()) : product, 3, 4, 5);
}

outputs import_quantized_attention(node& n) {
    const auto multiply = [&](instruction_ref x, instruction_ref weights) {
        return op::offset_dot(n, {x, n.has_input(6) ? n.reshape(n.input(6), {}) : nullptr},
                              {weights, n.has_input(7) ? n.input(7) : nullptr});
    };
    const term sums = matmul(n, n.input_of_rank(0, 3), n.input_of_rank(1, 2), multiply).to(float_type);
    const term scale = real_input(n, 3) * real_input(n, 4);
    const term projected = sums * scale.broadcast(sums.dims()) + real_input(n, 2).broadcast(sums.dims());
    return self_attention(n, projected.to(n.input(2)->type()), 5, 8, std::nullopt);
}

const importer_registration registered{
    {"com.microsoft.Attention", import_attention},
    {"com.microsoft.MultiHeadAttention", import_multi_head_attention},
    {"com.microsoft.QAttention", import_quantized_attention},
};

} // namespace
} // namespace ingot::onnx
