#pragma once

#include <ingot/make_op.hpp>
#include <ingot/program.hpp>

#include <cmath>
#include <numeric>

namespace ingot::test {

enum class gqa_stage : std::uint8_t { rotary, concat, attention };

/// Grouped-query attention over a key and value cache, in half, spelled with the public builder.
struct gqa_program {
    std::int64_t batch = 1;
    std::int64_t heads = 1;
    std::int64_t kv_heads = 1;
    std::int64_t tokens = 1;
    std::int64_t head_size = 2;
    std::int64_t past = 0;
    std::int64_t rows = 1;
    /// 0 is the inverse square root of the head size.
    double scale = 0;
    /// The program returns after this stage.
    gqa_stage last = gqa_stage::attention;
    bool rotary = true;
    /// 0 is no window.
    std::int64_t window = 0;
    /// Pins the input `slk` to `past`.
    bool clip_lengths = true;

    program create() const {
        program p;
        module& m = *p.get_main_module();
        const std::int64_t all_heads = heads + 2 * kv_heads;
        const shape cache{half_type, {batch, kv_heads, rows, head_size}};
        const shape angles{half_type, {rows, head_size / 2}};
        auto qkv = m.add_parameter("query", {half_type, {batch, tokens, all_heads * head_size}});
        auto k = m.add_parameter("k", cache);
        auto v = m.add_parameter("v", cache);
        auto lengths = m.add_parameter("slk", {int32_type, {batch, 1}});
        auto cos = clip(m, m.add_parameter("cos_cache", angles), -1, 1);
        auto sin = clip(m, m.add_parameter("sin_cache", angles), -1, 1);
        if (clip_lengths)
            lengths = clip(m, lengths, past, past);

        qkv = m.add_instruction(make_op("reshape", {{"dims", {batch, tokens, all_heads, head_size}}}), qkv);
        qkv = m.add_instruction(make_op("transpose", {{"permutation", {0, 2, 1, 3}}}), qkv);
        if (rotary) {
            const operation rotate = make_op(
                "gqa_rotary_embedding", {{"num_heads", heads}, {"kv_num_heads", kv_heads}, {"interleaved", false}});
            qkv = m.add_instruction(rotate, qkv, lengths, cos, sin);
        }
        if (last == gqa_stage::rotary) {
            m.add_return({qkv});
            return p;
        }

        const auto heads_from = [&](std::int64_t start, std::int64_t count) {
            return m.add_instruction(make_op("slice", {{"axes", {1}}, {"starts", {start}}, {"ends", {start + count}}}),
                                     qkv);
        };
        const operation append = make_op("concat_past_present", {{"kv_num_heads", kv_heads}});
        k = m.add_instruction(append, heads_from(heads, kv_heads), lengths, k);
        v = m.add_instruction(append, heads_from(heads + kv_heads, kv_heads), lengths, v);
        if (last == gqa_stage::concat)
            m.add_return({k, v});
        else
            m.add_return({attend(m, heads_from(0, heads), repeat_heads(m, k), repeat_heads(m, v), lengths), k, v});
        return p;
    }

private:
    static instruction_ref filled(module& m, const shape& s, double x) {
        return m.add_literal(s, std::vector<double>(s.elements(), x));
    }

    static instruction_ref clip(module& m, instruction_ref x, double low, double high) {
        return m.add_instruction(make_op("clip"), x, filled(m, x->get_shape(), low), filled(m, x->get_shape(), high));
    }

    /// 0, 1, ... along the first dimension of `s`.
    static instruction_ref counting(module& m, const shape& s) {
        std::vector<std::int32_t> values(s.elements());
        std::iota(values.begin(), values.end(), 0);
        return m.add_literal(s, values);
    }

    instruction_ref repeat_heads(module& m, instruction_ref x) const {
        if (heads == kv_heads)
            return x;
        x = m.add_instruction(make_op("unsqueeze", {{"axes", {2}}}), x);
        x = m.add_instruction(
            make_op("multibroadcast", {{"out_lens", {batch, kv_heads, heads / kv_heads, rows, head_size}}}), x);
        return m.add_instruction(make_op("reshape", {{"dims", {batch, heads, rows, head_size}}}), x);
    }

    instruction_ref mask(module& m, instruction_ref scores, instruction_ref lengths) const {
        const auto spread = [&](instruction_ref x) {
            return m.add_instruction(make_op("multibroadcast", {{"out_lens", scores->dims()}}), x);
        };
        const auto minus = [&](instruction_ref x, std::int64_t amount) {
            return m.add_instruction(make_op("sub"), x, filled(m, x->get_shape(), amount));
        };
        const auto hide_where_greater = [&](instruction_ref a, instruction_ref b) {
            auto hidden = m.add_instruction(make_op("greater"), spread(a), spread(b));
            hidden = m.add_instruction(make_op("convert", {{"target_type", bool_type}}), hidden);
            scores =
                m.add_instruction(make_op("where"), hidden, spread(filled(m, shape{half_type}, -HUGE_VAL)), scores);
        };
        auto key = counting(m, {int32_type, {rows}});
        auto query = counting(m, {int32_type, {tokens, 1}});
        lengths = m.add_instruction(make_op("reshape", {{"dims", {batch, 1, 1, 1}}}), lengths);
        if (tokens > 1)
            hide_where_greater(key, query);
        if (window > 0)
            hide_where_greater(tokens > 1 ? minus(query, window) : minus(lengths, window + 1), key);
        hide_where_greater(key, lengths);
        return scores;
    }

    instruction_ref attend(module& m, instruction_ref q, instruction_ref k, instruction_ref v,
                           instruction_ref lengths) const {
        k = m.add_instruction(make_op("transpose", {{"permutation", {0, 1, 3, 2}}}), k);
        auto scores = m.add_instruction(make_op("dot"), q, k);
        auto factor = filled(m, scores->get_shape(), scale == 0 ? 1 / std::sqrt(head_size) : scale);
        scores = mask(m, m.add_instruction(make_op("mul"), scores, factor), lengths);
        auto y = m.add_instruction(make_op("dot"), m.add_instruction(make_op("softmax", {{"axis", 3}}), scores), v);
        y = m.add_instruction(make_op("transpose", {{"permutation", {0, 2, 1, 3}}}), y);
        return m.add_instruction(make_op("reshape", {{"dims", {batch, tokens, heads * head_size}}}), y);
    }
};

} // namespace ingot::test
