// The ops around attention: rotary position embeddings, and appending to a key or value cache.

#include "src/ir/op_registry.hpp"
#include "src/ops/building.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/shape_rules.hpp"

#include <utility>

namespace ingot::op {
namespace {

/// Rotates the first `2 * half` elements of one row of `x` by the angles that start at `angles` in both tables.
struct row_rotation {
    elements<double> x;
    elements<double> cos;
    elements<double> sin;
    elements<double> out;
    std::int64_t half;
    bool interleaved;

    void operator()(std::int64_t row, std::int64_t angles) const {
        for (std::int64_t j = 0; j < half; ++j) {
            const std::int64_t u = row + (interleaved ? 2 * j : j);
            const std::int64_t v = u + (interleaved ? 1 : half);
            out.set(u, x[u] * cos[angles + j] - x[v] * sin[angles + j]);
            out.set(v, x[v] * cos[angles + j] + x[u] * sin[angles + j]);
        }
    }
};

/// Checks the inputs `cos` and `cos + 1`, whose last dimension has one angle for each rotated pair of input 0.
void expect_angle_tables(const input_shapes& inputs, std::size_t cos) {
    const shape& x = input_of(inputs, 0, type_class::floats);
    expect_same_type(inputs, 0, cos);
    const shape& table = common_input(inputs, type_class::floats, cos);
    if (x.ndim() == 0 || table.ndim() == 0)
        fail("the input and the tables must not be scalars");
    inputs.require(less_equal(2 * table.dims().back(), x.dims().back()), "the table ", table,
                   " has more angles than a row of ", x, " has pairs");
}

/// (x [..., D], cos, sin), where the tables broadcast to [..., h]. It rotates h pairs of each row: the elements j and
/// j + h, or 2j and 2j + 1 if interleaved. The elements from 2h on are copied.
struct rotary_embedding {
    static constexpr std::string_view name = "rotary_embedding";
    bool interleaved = false;

    static auto reflect(auto& self) { return fields(field("interleaved", self.interleaved)); }

    static std::vector<expr> rows_of(const shape& s) { return sublist(s.dims(), 0, s.ndim() - 1); }

    static shape compute_shape(const input_shapes& inputs) {
        inputs.expect_count(3);
        expect_angle_tables(inputs, 1);
        require_broadcast(inputs, rows_of(inputs[1]), rows_of(inputs[0]));
        return inputs[0];
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        const expr half = inputs[1].get_shape().dims().back();
        const shape tables = output.with_dims(join(rows_of(output), std::vector<expr>{half}));
        const argument cos = multibroadcast{}.evaluate(tables, {inputs[1]});
        const argument sin = multibroadcast{}.evaluate(tables, {inputs[2]});
        argument result = copy_of(region{inputs[0]}, output);
        const row_rotation rotate{elements<double>{inputs[0]}, elements<double>{cos}, elements<double>{sin},
                                  elements<double>{result},    half.constant(),       interleaved};
        const axis_split rows{output, output.ndim() - 1};
        for (std::int64_t row = 0; row < rows.outer; ++row)
            rotate(row * rows.length, row * rotate.half);
        return result;
    }

    /// x * cos + partner * sin * [-1, 1], where each element's partner is a view, so that all take the same path.
    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        instruction_ref x = inputs[0];
        const std::vector<expr> rows = rows_of(x->get_shape());
        const expr length = x->dims().back();
        const expr half = inputs[1]->dims().back();
        const auto paired = [&](const std::vector<expr>& outer, const expr& pairs, const expr& members) {
            return join(outer, interleaved ? std::vector<expr>{pairs, members} : std::vector<expr>{members, pairs});
        };
        const std::vector<expr> dims = paired(rows, half, 2);
        const auto spread = [&](instruction_ref table) {
            return widen(b, b.broadcast(b.reshape(table, paired(rows_of(table->get_shape()), half, 1)), dims));
        };

        instruction_ref pairs = b.reshape(b.slice(x, -1, 0, 2 * half), dims);
        const std::int64_t member_axis = interleaved ? -1 : -2;
        instruction_ref partners = widen(b, b.add(slice{{member_axis}, {1}, {-3}, {-1}}, pairs));
        instruction_ref straight = apply(b, pointwise_kind::mul, widen(b, pairs), spread(inputs[1]));
        instruction_ref crossed = apply(b, pointwise_kind::mul, partners, spread(inputs[2]));
        instruction_ref member = positions_along(b, dims, normalize_axis(member_axis, dims.size()));
        instruction_ref is_first = apply(b, pointwise_kind::equal, member, size_like(b, member, 0));
        crossed = apply(b, pointwise_kind::where, is_first, apply(b, pointwise_kind::neg, crossed), crossed);

        instruction_ref rotated = b.convert(apply(b, pointwise_kind::add, straight, crossed), x->type());
        rotated = b.reshape(rotated, join(rows, std::vector<expr>{2 * half}));
        if (length != 2 * half)
            rotated = b.add(concat{-1}, rotated, b.slice(x, -1, 2 * half, length));
        return b.reshape(rotated, x->dims());
    }
};

/// Checks that input 0 is [batch, heads, tokens, D] with at most `rows` tokens, and input 1 has a length for each
/// batch.
void expect_tokens_and_lengths(const input_shapes& inputs, const expr& heads, const expr& rows) {
    const shape& x = inputs[0];
    const shape& lengths = input_of(inputs, 1, type_class::integers);
    inputs.require(equal(x.dims()[1], heads), "the input ", x, " must have ", heads, " heads");
    inputs.require(equal(lengths.element_count(), x.dims()[0]), "the lengths ", lengths,
                   " must be one for each batch entry of ", x);
    inputs.require(less_equal(x.dims()[2], rows), "the tokens of ", x, " do not fit in ", rows, " rows");
}

/// The row of the first new token: the length so far when decoding one token, and 0 for a prompt.
std::int64_t first_row(const input_values& inputs, std::int64_t batch, std::int64_t rows) {
    return inputs[0].get_shape().lens()[2] == 1 ? position_at(inputs[1], batch, rows) : 0;
}

/// `decoding` if there is exactly one new token, and else `prompt`.
instruction_ref by_token_count(builder& b, const expr& tokens, instruction_ref decoding, instruction_ref prompt) {
    const expr one = equal(tokens, 1);
    if (one.is_constant())
        return proved(one) ? decoding : prompt;
    instruction_ref condition = b.convert(b.reshape(b.add(sizes{{one}}), {}), bool_type);
    return apply(b, pointwise_kind::where, b.broadcast(condition, prompt->dims()), decoding, prompt);
}

/// `first_row` as int64 [batch, 1], not yet checked against the rows.
instruction_ref first_rows(builder& b, const input_refs& inputs) {
    const std::vector<expr> dims = inputs[0]->dims();
    instruction_ref lengths = b.convert(b.reshape(inputs[1], {dims[0], 1}), int64_type);
    return by_token_count(b, dims[2], lengths, size_like(b, lengths, 0));
}

/// (qkv [batch, heads, tokens, D], lengths, cos [rows, h], sin [rows, h]). Rotates the query and key heads of token s
/// by the tables' row `first_row + s`, and copies the value heads.
struct gqa_rotary_embedding {
    static constexpr std::string_view name = "gqa_rotary_embedding";
    std::int64_t num_heads = 1;
    std::int64_t kv_num_heads = 1;
    bool interleaved = false;

    static auto reflect(auto& self) {
        return fields(field("num_heads", self.num_heads), field("kv_num_heads", self.kv_num_heads),
                      field("interleaved", self.interleaved));
    }

    shape compute_shape(const input_shapes& inputs) const {
        inputs.expect_count(4);
        if (num_heads < 1 || kv_num_heads < 1)
            fail("'num_heads' and 'kv_num_heads' must be positive");
        expect_rank(inputs, 0, 4);
        expect_rank(inputs, 2, 2);
        expect_angle_tables(inputs, 2);
        expect_tokens_and_lengths(inputs, num_heads + 2 * expr{kv_num_heads}, inputs[2].dims()[0]);
        return inputs[0];
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        const integer_list table = extents_of(inputs[2].get_shape());
        argument result = copy_of(region{inputs[0]}, output);
        const row_rotation rotate{elements<double>{inputs[0]},
                                  elements<double>{inputs[2]},
                                  elements<double>{inputs[3]},
                                  elements<double>{result},
                                  table[1],
                                  interleaved};
        const integer_list extents = extents_of(output);
        const integer_list strides = row_major_strides(extents);
        for_each_index({extents[0], num_heads + kv_num_heads, extents[2]}, [&](const integer_list& index) {
            rotate(offset_of(index, strides), (first_row(inputs, index[0], table[0]) + index[2]) * table[1]);
        });
        return result;
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        instruction_ref qkv = inputs[0];
        const std::vector<expr> dims = qkv->dims();
        const std::vector<expr> tokens{dims[0], 1, dims[2]};
        instruction_ref first = b.broadcast(b.reshape(first_rows(b, inputs), {dims[0], 1, 1}), tokens);
        instruction_ref rows = by_token_count(b, dims[2], first, positions_along(b, tokens, 2));
        instruction_ref cos = b.add(gather{0}, inputs[2], rows);
        instruction_ref sin = b.add(gather{0}, inputs[3], rows);

        // The queries and the keys are parts of their own, since different kernels read them.
        const auto rotated = [&](const expr& first_head, const expr& end) {
            return b.add(rotary_embedding{interleaved}, b.slice(qkv, 1, first_head, end), cos, sin);
        };
        const expr rotating = num_heads + kv_num_heads;
        const input_refs parts{rotated(0, num_heads), rotated(num_heads, rotating), b.slice(qkv, 1, rotating, dims[1])};
        return b.reshape(b.add(concat{1}, parts), dims);
    }
};

/// (new [batch, heads, tokens, D], lengths, past [batch, heads, rows, D]): past, with new from `first_row` on.
struct concat_past_present {
    static constexpr std::string_view name = "concat_past_present";
    std::int64_t kv_num_heads = 1;

    static auto reflect(auto& self) { return fields(field("kv_num_heads", self.kv_num_heads)); }

    shape compute_shape(const input_shapes& inputs) const {
        inputs.expect_count(3);
        expect_rank(inputs, 0, 4);
        expect_rank(inputs, 2, 4);
        expect_same_type(inputs, 0, 2);
        const shape& past = inputs[2];
        expect_tokens_and_lengths(inputs, kv_num_heads, past.dims()[2]);
        for (const std::size_t d : {0U, 1U, 3U})
            inputs.require(equal(inputs[0].dims()[d], past.dims()[d]), inputs[0], " and the cache ", past,
                           " may differ only along axis 2");
        return past;
    }

    static argument evaluate(const shape& output, const input_values& inputs) {
        region to{copy_of(region{inputs[2]}, output)};
        region from{inputs[0]};
        integer_list extents = extents_of(inputs[0].get_shape());
        const std::int64_t batches = std::exchange(extents[0], 1);
        for (std::int64_t batch = 0; batch < batches; ++batch) {
            to.start = batch * to.strides[0] + first_row(inputs, batch, output.dims()[2].constant()) * to.strides[2];
            from.start = batch * from.strides[0];
            copy_region(to, from, extents);
        }
        return to.tensor;
    }

    static instruction_ref decompose(builder& b, const input_refs& inputs) {
        instruction_ref past = inputs[2];
        const std::vector<expr> dims = past->dims();
        const expr tokens = inputs[0]->dims()[2];
        instruction_ref row = positions_along(b, dims, 2);

        // Looking the length up in the list of rows has it checked, as any index from data is.
        instruction_ref first = b.add(gather{0}, b.add(iota{dims[2]}), first_rows(b, inputs));
        first = b.broadcast(b.reshape(first, {dims[0], 1, 1, 1}), dims);
        instruction_ref is_new = by_token_count(b, tokens, apply(b, pointwise_kind::equal, row, first),
                                                apply(b, pointwise_kind::less, row, size_like(b, row, tokens)));

        instruction_ref prompt = b.reshape(b.add(pad{{0, 0, 0, 0, 0, 0, dims[2] - tokens, 0}}, inputs[0]), dims);
        instruction_ref one_token = b.broadcast(tokens == 1 ? inputs[0] : b.slice(prompt, 2, 0, 1), dims);
        return apply(b, pointwise_kind::where, is_new, by_token_count(b, tokens, one_token, prompt), past);
    }
};

const op_registration registered{rotary_embedding{}, gqa_rotary_embedding{}, concat_past_present{}};

} // namespace
} // namespace ingot::op
