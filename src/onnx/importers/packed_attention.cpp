// ONNX Runtime's attention over the tokens of many sequences in one list: PagedAttention, the packed ops, and those
// that pack and unpack. Each is one attention over all keys, in which a token sees a range.

#include "src/onnx/importers/attention.hpp"
#include "src/onnx/importers/cache_coding.hpp"
#include "src/onnx/importers/products.hpp"
#include "src/onnx/importers/ragged_batch.hpp"
#include "src/ops/ordering/ordering.hpp"

#include <array>

namespace ingot::onnx {
namespace {

/// From [tokens, heads * size] to [1, heads, tokens, size], and back.
instruction_ref as_heads(node& n, const term& x, const expr& heads) {
    return split_heads(n, x.reshaped({1, x.dims()[0], x.dims()[1]}).get(), heads);
}
instruction_ref as_tokens(node& n, instruction_ref x) {
    return n.reshape(join_heads(n, x), {x->dims()[2], x->dims()[1] * x->dims()[3]});
}

/// Each token sees the keys from `first` to `last`.
void show_only(attention_call& call, const term& first, const term& last) {
    call.add("hidden", call.key_positions() < first.placed_at(2, 4));
    call.add("hidden", call.key_positions() > last.placed_at(2, 4));
}

/// The inputs from `first_extra` on are the tokens' places before packing, the offsets, and perhaps a bias.
instruction_ref packed_attention(node& n, const std::array<term, 3>& x, std::size_t first_extra) {
    const std::int64_t heads = head_count(n, "num_heads");
    attention_call call{n, as_heads(n, x[0], heads), as_heads(n, x[1], heads), as_heads(n, x[2], heads), scale_of(n)};
    // The offsets tell the same, as the padding is on the right.
    n.ignore_input(first_extra);
    const ragged_batch batch{n, first_extra + 1, call.queries()};
    const term first = batch.of_tokens(batch.starts);
    if (n.has_input(first_extra + 2)) {
        const term bias{n, n.input_of_rank(first_extra + 2, 4)};
        const std::vector<expr>& dims = bias.dims();
        const term by_head{n,
                           n.transpose(bias.broadcast({batch.count, dims[1], dims[2], dims[3]}).get(), {1, 0, 2, 3})};
        const term row = batch.sequence * dims[2] + at_most(n, batch.place, dims[2] - 1, dims[2]);
        const term column = clamp(call.key_positions() - first.placed_at(0, 2), 0, dims[3] - 1);
        call.add("bias", by_head.reshaped({dims[1], batch.count * dims[2] * dims[3]})
                             .gather(1, row.placed_at(0, 2) * dims[3] + column));
    }
    show_only(call, first, first + batch.of_tokens(batch.lengths) - 1);
    return as_tokens(n, call.result());
}

/// Cuts the last dimension into three parts of these sizes.
std::array<term, 3> three_parts(const term& x, const std::vector<expr>& sizes) {
    if (sizes.size() != 3 || refuted(equal(sizes[0] + sizes[1] + sizes[2], x.dims().back())))
        fail(x.get()->get_shape(), " must have the three hidden sizes ", sizes);
    const expr second = sizes[0] + sizes[1];
    return {x.slice(-1, 0, sizes[0]), x.slice(-1, sizes[0], second), x.slice(-1, second, second + sizes[2])};
}

instruction_ref import_packed_attention(node& n) {
    const term product = matmul(n, n.input_of_rank(0, 2), n.input_of_rank(1, 2));
    std::vector<expr> sizes(3, product.dims()[1] / 3);
    if (const auto given = n.find<integer_list>("qkv_hidden_sizes"))
        sizes.assign(given->begin(), given->end());
    return packed_attention(n, three_parts(product + input_term(n, 2).broadcast(product.dims()), sizes), 3);
}

instruction_ref import_packed_multi_head_attention(node& n) {
    // It has no mask to use this for.
    n.ignore("mask_filter_value");
    const auto operand = [&](std::size_t i) -> term {
        if (n.has_input(1))
            return {n, n.input_of_rank(i, 2)};
        const std::vector<expr> dims = n.input_of_rank(0, 4)->dims();
        return input_term(n, 0)
            .reshaped({dims[0], dims[1], 3, dims[3]})
            .slice(2, i, i + 1)
            .reshaped({dims[0], dims[1] * dims[3]});
    };
    std::array x{operand(0), operand(1), operand(2)};
    if (n.has_input(3)) {
        const auto biases = three_parts({n, n.input_of_rank(3, 1)}, {x[0].dims()[1], x[1].dims()[1], x[2].dims()[1]});
        std::ranges::transform(x, biases, x.begin(), std::plus{});
    }
    return packed_attention(n, x, 4);
}

outputs import_remove_padding(node& n) {
    const std::vector<expr> dims = n.input_of_rank(0, 3)->dims();
    const term counts = at_most(n, input_term(n, 1).reshaped({dims[0]}).to(int64_type), dims[1], dims[1]);
    const term is_padding = (positions(n, dims[1]) > counts.placed_at(0, 2) - 1).reshaped({dims[0] * dims[1]});
    const term order = is_padding.to(uint8_type).then(make_op("argsort"));
    const expr total = n.read_lengths(counts.sum({0}).get())[0];
    const term rows = input_term(n, 0).reshaped({dims[0] * dims[1], dims[2]}).gather(0, order.slice(0, 0, total));
    const term offsets = counts.then(op::scan{}).then(op::pad{{1, 0}});
    return op::input_refs{n.with_named_lengths(rows.get()), order.to(int32_type).reshaped({dims[0], dims[1]}).get(),
                          offsets.to(int32_type).get(),
                          counts.then(op::reduce{op::reduce_kind::max, {0}}).to(int32_type).get()};
}

instruction_ref import_restore_padding(node& n) {
    const std::vector<expr> rows = n.input_of_rank(0, 2)->dims();
    const std::vector<expr> padded = n.input_of_rank(1, 2)->dims();
    const term places = input_term(n, 1).reshaped({product(padded)}).slice(0, 0, rows[0]).reshaped({rows[0], 1});
    instruction_ref zeros = n.broadcast(n.scalar(n.input(0)->type(), 0), {product(padded), rows[1]});
    return n.reshape(n.add(make_op("scatternd"), zeros, places.get(), n.input(0)), {padded[0], padded[1], rows[1]});
}

class paged_attention {
public:
    explicit paged_attention(node& n)
        : n_(&n), tokens_(n.input_of_rank(query, 2)->dims()[0]), batch_(n, offsets, tokens_),
          table_(term{n, n.input_of_rank(block_table, 2)}.to(int64_type)),
          pool_pages_(n.input_of_rank(key_cache, 4)->dims()[0]), page_(n.input(key_cache)->dims()[1]),
          most_pages_(table_.dims()[1]), past_(input_term(n, past_lengths).reshaped({batch_.count}).to(int64_type)),
          position_(batch_.of_tokens(past_) + batch_.place), window_(n.integer_or("local_window_size", -1)) {
        if (window_ < 1 && window_ != -1)
            fail("'local_window_size' is ", window_, " but must be -1 or positive");
        window_ = std::min(window_, expr::largest_size);
        table_ = table_.reshaped({batch_.count, most_pages_}).reshaped({batch_.count * most_pages_});
    }

    outputs run() const {
        node& n = *n_;
        // It only has bounds for choosing a kernel.
        n.ignore_input(metadata);
        const page_list list = list_pages();
        op::input_refs results{nullptr};
        const auto through_cache = [&](const std::string& prefix, input scale, input cache, instruction_ref rows) {
            const cache_coding coding = coding_of(prefix, scale, cache, rows);
            const term pool{n, results.emplace_back(written(cache, coding.encoded(rows)))};
            const std::vector<expr> dims{1, list.pages.dims()[0] * page_, pool.dims()[2], pool.dims()[3]};
            return coding.decoded(n.transpose(pool.gather(0, list.pages).reshaped(dims).get(), {0, 2, 1, 3}));
        };
        auto [queries, keys, values] = operands();
        keys = through_cache("k", k_scale, key_cache, keys);
        values = values == nullptr ? latent_values(keys) : through_cache("v", v_scale, value_cache, values);
        attention_call call{n, queries, keys, values, scale_of(n)};
        call.settings.softcap = n.real_or("softcap", 0);
        call.add("unused", list.is_unused.reshaped({1, 1, 1, call.keys()}));
        const term start = batch_.of_tokens(list.first_keys);
        const term last = n.flag("is_causal", true) ? position_ : batch_.of_tokens(past_ + batch_.lengths) - 1;
        show_only(call, start + first_seen(position_), start + last);
        if (n.has_input(head_sink))
            call.add("sink", term{n, n.input_of_rank(head_sink, 1)}.placed_at(1, 4));
        results[0] = as_tokens(n, call.result());
        return results;
    }

private:
    enum input : std::uint8_t {
        query,
        key,
        value,
        key_cache,
        value_cache,
        offsets,
        past_lengths,
        block_table,
        cos_cache,
        sin_cache,
        slot_mapping,
        head_sink,
        q_norm_weight,
        k_norm_weight,
        k_scale,
        v_scale,
        metadata,
    };

    /// The pages of all sequences with none between them, so that rows which share a block of a GPU have their keys
    /// close together.
    struct page_list {
        term pages;
        /// [pages, rows of a page].
        term is_unused;
        /// For each sequence.
        term first_keys;
    };

    term first_seen(const term& position) const {
        return window_ == -1 ? position * 0 : max(position - expr{window_ - 1}, 0);
    }

    page_list list_pages() const {
        node& n = *n_;
        const expr longest = most_pages_ * page_;
        const term lengths = at_most(n, where(past_ < 0, -1, past_ + batch_.lengths), longest, longest);
        const term counts = where(batch_.lengths > 0, (lengths + (page_ - 1)) / page_, 0);
        const term ends = counts.then(op::scan{});
        const term owner = parts_of(n, ends, table_.dims()[0]);
        const term number = positions(n, table_.dims()[0]) - (ends - counts).gather(0, owner);
        const term row = number.placed_at(0, 2) * page_ + positions(n, page_);
        const auto of_owner = [&](const term& each) { return each.gather(0, owner).placed_at(0, 2); };
        const term is_unused = (row > of_owner(min(lengths, counts * page_)) - 1) | (row < of_owner(first_seen(past_)));
        // The table may hold anything for a page that no token reads.
        const term is_skipped =
            (number > counts.gather(0, owner) - 1) | ((number + 1) * page_ < first_seen(past_).gather(0, owner) + 1);
        return {where(is_skipped, 0, page_at(owner, number)), is_unused, (ends - counts) * page_};
    }

    /// A page that is not mapped is one past the pool's end, where any access is an error.
    term page_at(const term& sequence, const term& number) const {
        const term within = clamp(number, 0, most_pages_ - 1);
        const term page = table_.gather(0, sequence * most_pages_ + within);
        return where(equal(within, number), where(page < 0, pool_pages_, page), pool_pages_);
    }

    instruction_ref written(input cache, instruction_ref rows) const {
        node& n = *n_;
        const std::vector<expr> dims = n.input_of_rank(cache, 4)->dims();
        const expr slots = dims[0] * dims[1];
        const term pool = input_term(n, cache).reshaped({slots, dims[2], dims[3]});
        term updates = term{n, n.transpose(rows, {0, 2, 1, 3})}.reshaped({tokens_, dims[2], dims[3]});
        term slot = 0;
        if (n.has_input(slot_mapping)) {
            // A token that is not stored repeats the last that is. If there is none, slot 0 gets its own row.
            const term given = input_term(n, slot_mapping).reshaped({tokens_}).to(int64_type);
            const term own = where(equal(given, -1), -1, positions(n, tokens_));
            const term source = where(own < 0, own.then(op::reduce{op::reduce_kind::max, {0}}), own);
            const term taken = given.gather(0, source);
            slot = where(source < 0, 0, where(taken < 0, slots, taken));
            updates = where((source < 0).placed_at(0, 3), pool.slice(0, 0, 1), updates.gather(0, source));
        } else {
            const term is_stray = (batch_.of_tokens(past_) < 0) | (batch_.place < 0) |
                                  (batch_.place > batch_.of_tokens(batch_.lengths) - 1);
            slot = where(is_stray, slots, page_at(batch_.sequence, position_ / page_) * page_ + position_ % page_);
        }
        return n.reshape(n.add(make_op("scatternd"), pool.get(), slot.placed_at(0, 2).get(), updates.get()), dims);
    }

    cache_coding coding_of(const std::string& prefix, input scale, input cache, instruction_ref rows) const {
        n_->choice(prefix + "_cache_dtype", {"", "float16", "bfloat16", "int8", "float8e4m3fn"});
        if (n_->input(cache)->type() == uint8_type)
            refuse("caches of 4 bits are not supported");
        return {*n_, prefix + "_quant_type", scale, rows, n_->input(cache)->type()};
    }

    /// Multi-head latent attention has one cache, whose rows begin with the values.
    instruction_ref latent_values(instruction_ref keys) const {
        const std::int64_t given = n_->integer_or("v_head_size", 0);
        const expr size = given == 0 ? keys->dims()[3] : given;
        if (given < 0 || refuted(less_equal(size, keys->dims()[3])) || (size != keys->dims()[3] && !scale_of(*n_)))
            fail("'v_head_size' is ", given, " but must be the keys' ", keys->dims()[3], ", or less beside a 'scale'");
        return n_->slice(keys, 3, 0, size);
    }

    /// The values are null if the keys hold them.
    std::array<instruction_ref, 3> operands() const {
        node& n = *n_;
        const std::int64_t heads = head_count(n, "num_heads");
        const std::int64_t kv_heads = head_count(n, "kv_num_heads");
        const expr size = n.input(key_cache)->dims()[3];
        if (n.choice("kv_cache_layout", {"SEPARATE", "LATENT"}) == "LATENT")
            return {prepared(as_heads(n, input_term(n, query), heads), q_norm_weight),
                    prepared(as_heads(n, {n, n.input_of_rank(key, 2)}, kv_heads), k_norm_weight), nullptr};
        if (const expr given = n.integer_or("v_head_size", 0); given != 0 && given != size)
            fail("'v_head_size' is only for the layout 'LATENT'");
        const std::array given =
            n.has_input(key)
                ? std::array{input_term(n, query), term{n, n.input_of_rank(key, 2)}, term{n, n.input_of_rank(value, 2)}}
                : three_parts(input_term(n, query), {heads * size, kv_heads * size, kv_heads * size});
        return {prepared(as_heads(n, given[0], heads), q_norm_weight),
                prepared(as_heads(n, given[1], kv_heads), k_norm_weight), as_heads(n, given[2], kv_heads)};
    }

    /// Queries or keys, after their norm and their rotation.
    instruction_ref prepared(instruction_ref x, input norm) const {
        node& n = *n_;
        const double epsilon = n.real_or("qk_norm_epsilon", 1e-6);
        if (n.has_input(q_norm_weight) || n.has_input(k_norm_weight))
            x = n.add(make_op("rms_norm", {{"axis", -1}, {"epsilon", epsilon}}), x, n.input_of_rank(norm, 1));
        const bool interleaved = n.flag("rotary_interleaved");
        const std::int64_t kept = n.integer_or("rotary_offset", 0);
        for (const input only_for_rotary : {cos_cache, sin_cache})
            n.ignore_input(only_for_rotary);
        if (!n.flag("do_rotary"))
            return x;
        const auto angles = [&](input table) {
            return term{n, n.input_of_rank(table, 2)}.gather(0, position_.reshaped({1, tokens_}));
        };
        const term cos = angles(cos_cache);
        instruction_ref turned =
            rotate_heads(n, n.slice(x, 3, kept, x->dims()[3]), cos, angles(sin_cache), interleaved);
        return kept == 0 ? turned : n.add(op::concat{3}, n.slice(x, 3, 0, kept), turned);
    }

    node* n_;
    expr tokens_;
    ragged_batch batch_;
    /// Its rows are one list.
    term table_;
    expr pool_pages_;
    expr page_;
    expr most_pages_;
    term past_;
    /// Of each token in its sequence.
    term position_;
    std::int64_t window_;
};

const importer_registration registered{
    {"com.microsoft.PackedAttention", import_packed_attention},
    {"com.microsoft.PackedMultiHeadAttention", import_packed_multi_head_attention},
    {"com.microsoft.PagedAttention", [](node& n) { return paged_attention{n}.run(); }},
    {"com.microsoft.RemovePadding", import_remove_padding},
    {"com.microsoft.RestorePadding", import_restore_padding},
};

} // namespace
} // namespace ingot::onnx
