// Attention in its many spellings. On a GPU each is one kernel, or two where the keys are split.
#include "test/verify/table.hpp"

#include <cmath>

namespace ingot::test {
namespace {

const types only_half{half_type};
const types only_bf16{bf16_type};

struct sizes {
    expr queries;
    expr keys;
    std::int64_t depth = 16;
    std::int64_t heads = 2;
    /// The query heads for each head of the keys.
    std::int64_t group = 1;
    expr batch = 1;
    /// 0 is the depth.
    std::int64_t width = 0;
};
using change = std::function<tensor(const tensor&)>;

tensor unchanged(const tensor& x) { return x; }

/// As a projection leaves it: the heads of a token lie together.
tensor heads_of(const graph& g, const sizes& n, const expr& tokens, std::int64_t size, std::int64_t group) {
    const std::int64_t own = n.heads / group;
    return g.input({n.batch, tokens, own, size})
        .transpose({0, 2, 1, 3})
        .reshape({n.batch, own, 1, tokens, size})
        .broadcast({n.batch, own, group, tokens, size})
        .reshape({n.batch, n.heads, tokens, size});
}

tensor attend(const graph& g, const sizes& n, const change& on_scores = unchanged,
              const change& on_weights = unchanged) {
    const tensor q = heads_of(g, n, n.queries, n.depth, 1);
    const tensor k = heads_of(g, n, n.keys, n.depth, n.group);
    const tensor v = heads_of(g, n, n.keys, n.width == 0 ? n.depth : n.width, n.group);
    const tensor scores = q.dot(k.transpose({0, 1, 3, 2})) * (4 / std::sqrt(n.depth));
    return on_weights(on_scores(scores).softmax()).dot(v).transpose({0, 2, 1, 3});
}

tensor key_of(const graph& g, const tensor& x) { return g.source("iota", {{"length", x.ins->dims()[3]}}); }

/// The last query is at the last key.
tensor query_of(const graph& g, const tensor& x) {
    const dims& all = x.ins->dims();
    return g.source("iota", {{"length", all[2]}}).reshape({all[2], 1}) +
           g.source("sizes", {{"values", dims{all[3] - all[2]}}});
}

tensor hide(const tensor& x, const tensor& hidden, double fill = -HUGE_VAL) {
    return hidden.with("where", {x.number(fill), x});
}

change causal(const graph& g) {
    return [&g](const tensor& x) { return hide(x, key_of(g, x).with("greater", {query_of(g, x)})); };
}

tensor zero_for_nan(const tensor& p) { return p.op("isnan").with("where", {p.number(0), p}); }

/// One integer for each batch entry, which no pass can see through.
tensor numbers(const graph& g, const std::vector<std::int64_t>& values) {
    const tensor given = g.constant(literal{shape{int32_type, {values.size(), 1, 1, 1}}, values});
    return g.input({values.size(), 1, 1, 1}, int32_type).with("max", {given}).with("min", {given}).to(int64_type);
}

/// A mask that exists only as data: it shows the keys from `first` up to `last`, but for every `gap`th.
tensor padding(const graph& g, const tensor& x, const tensor& first, const tensor& last, std::int64_t gap) {
    const tensor key = key_of(g, x);
    const tensor inside = ((key - first) * (last - key + -1)).with("less", {key.number(0)}).op("not");
    return inside.with("logical_and", {key.with("mod", {key.number(gap)}).with("less", {key.number(gap - 1)})});
}

void shapes(const table& t) {
    t.add("prompt", matrix_floats, [](const graph& g) { return attend(g, {70, 90, 64}); });
    t.add("whole_blocks", only_bf16, [](const graph& g) { return attend(g, {128, 256, 64, 1}); });
    for (const std::int64_t size : {3, 40, 80, 96, 128, 256})
        t.add(to_text("head_", size), only_half,
              [=](const graph& g) { return attend(g, {70, 70, size, 1}, causal(g)); });
    t.add("long_head", only_bf16, [](const graph& g) { return attend(g, {70, 70, 512, 1}, causal(g)); });
    t.add("long_uneven_head", only_half, [](const graph& g) { return attend(g, {20, 40, 328, 1}); });
    for (const std::int64_t heads : {4, 24})
        t.add(to_text("latent_", heads), only_half, [=](const graph& g) {
            const tensor cache = g.input({1, 1, 520, 576}).broadcast({1, heads, 520, 576});
            const tensor scores = g.input({1, heads, 1, 576}).dot(cache.transpose({0, 1, 3, 2}));
            return (scores * 0.125).softmax().dot(cache.slice(3, 0, 512));
        });
    t.add("one_op", only_half, [](const graph& g) {
        return g.input({1, 4, 20, 16})
            .op("dot_product_attention", {{"extras", {"bias", "visible"}}},
                {g.input({1, 2, 33, 16}), g.input({1, 2, 33, 16}), g.input({4, 1, 33}), g.input({20, 33}, bool_type)});
    });
    t.add("other_width", common_floats,
          [](const graph& g) { return attend(g, {.queries = 20, .keys = 33, .depth = 24, .width = 10}); });
    t.add("grouped", only_bf16, [](const graph& g) { return attend(g, {50, 150, 64, 6, 3, 2}, causal(g)); });
    t.add("one_head_of_keys", only_half, [](const graph& g) { return attend(g, {9, 20, 16, 4, 4}, causal(g)); });
    t.add("many_blocks", only_half, [](const graph& g) { return attend(g, {72, 24, 16, 140}); });
    t.add("matrices", common_floats,
          [](const graph& g) { return g.input({19, 8}).dot(g.input({8, 21})).softmax().dot(g.input({21, 8})); });
    t.add("decode", matrix_floats, [](const graph& g) { return attend(g, {1, 700, 64, 8, 4}); });
}

void masks(const table& t) {
    t.add("mask_known_to_hide_all", single, [](const graph& g) {
        const auto hide_all = [&](const tensor& x) {
            const tensor given = g.input({64}, bool_type);
            return hide(x, given.with("logical_or", {given.number(1)}));
        };
        return attend(g, {3, 64, 16}, hide_all,
                      [](const tensor& p) { return p.op("isnan").with("where", {p.number(0), p}); });
    });
    t.add("mask_found_to_hide_all", single, [](const graph& g) {
        const auto hide_all = [&](const tensor& x) {
            const tensor never = key_of(g, x).with("less", {query_of(g, x)});
            return hide(x, never.with("logical_or", {never.number(1)}));
        };
        return attend(g, {1, 64, 16}, hide_all,
                      [](const tensor& p) { return p.op("isnan").with("where", {p.number(0), p}); });
    });
    t.add("window", only_half, [](const graph& g) {
        return attend(g, {200, 300, 64, 1}, [&](const tensor& x) {
            const tensor back = query_of(g, x) - key_of(g, x);
            return hide(causal(g)(x), back.with("greater", {back.number(40)}));
        });
    });
    t.add("lengths", common_floats, [](const graph& g) {
        return attend(g, {1, 600, 16, 4, 2, 3}, [&](const tensor& x) {
            return hide(x, key_of(g, x).with("greater", {numbers(g, {0, 131, 9999})}));
        });
    });
    // With more queries than keys, the first see none.
    t.add("hidden_rows_are_nan", only_half, [](const graph& g) { return attend(g, {90, 20, 64}, causal(g)); });
    t.add("hidden_rows_are_zero", common_floats,
          [](const graph& g) { return attend(g, {90, 20}, causal(g), zero_for_nan); });
    for (const double fill : {-HUGE_VAL, -1e30}) {
        for (const std::int64_t gap : {7, 1000}) {
            t.add(to_text("padding_", std::isinf(fill) ? "hard" : "soft", gap == 7 ? "_with_gaps" : ""), only_bf16,
                  [=](const graph& g) {
                      const auto pad = [&](const tensor& x) {
                          const tensor shown = padding(g, x, numbers(g, {0, 280, 5}), numbers(g, {70, 300, 5}), gap);
                          return causal(g)(x) + shown.with("where", {x.number(0), x.number(fill)});
                      };
                      return attend(g, {36, 300, 64, 2, 2, 3}, pad, zero_for_nan);
                  });
        }
    }
    for (const std::int64_t block : {32, 128})
        t.add(to_text("table_of_blocks_", block), only_half, [=](const graph& g) {
            const auto table = [&](std::int64_t heads) {
                const std::int64_t count = 384 / block;
                // Whole blocks of 128 are hidden, or shown, often enough.
                const tensor coarse = g.input({heads, 3, 1, 3, 1}, bool_type);
                return coarse.broadcast({heads, 3, count / 3, 3, count / 3})
                    .reshape({heads, count, count})
                    .with("logical_or",
                          {g.input({heads, count, count}).with("greater", {g.input({1}).op("abs") + 0.9})})
                    .reshape({heads, count, 1, count, 1})
                    .broadcast({heads, count, block, count, block})
                    .reshape({heads, 384, 384})
                    .slice(1, 0, 300)
                    .slice(2, 0, 300);
            };
            const auto sparse = [&](const tensor& x) {
                const tensor partial = key_of(g, x).with("less", {query_of(g, x)});
                return hide(x, table(2).with("logical_and", {table(1).with("logical_or", {partial})}).op("not"));
            };
            return attend(g, {300, 300, 32, 2, block == 32 ? 2 : 1}, sparse, zero_for_nan);
        });
    t.add("soft_mask_over_hard", single, [](const graph& g) {
        return attend(g, {5, 300}, [&](const tensor& x) {
            return hide(causal(g)(x), padding(g, x, numbers(g, {0}), numbers(g, {300}), 1000), -1e30);
        });
    });
    t.add("mask_before_cap", only_half,
          [](const graph& g) { return attend(g, {20, 20}, [&](const tensor& x) { return causal(g)(x).op("tanh"); }); });
}

void bodies(const table& t) {
    t.add("bias_and_cap", common_floats, [](const graph& g) {
        return attend(g, {70, 75, 64},
                      [&](const tensor& x) { return causal(g)((x * 0.5).op("tanh") * 2 + g.input({2, 70, 75})); });
    });
    t.add("shared_bias", only_half,
          [](const graph& g) { return attend(g, {4, 301}, [&](const tensor& x) { return x + g.input({4, 301}); }); });
    for (const std::int64_t side : {10, 16})
        t.add(to_text("relative_positions_", side), only_half, [=](const graph& g) {
            return attend(g, {side * side, side * side, 64, 1}, [&](const tensor& x) {
                const tensor spread = x.reshape({1, side, side, side, side});
                return (spread + g.input({1, side, side, side, 1}) + g.input({1, side, side, 1, side}))
                    .reshape(x.ins->dims());
            });
        });
    for (const std::int64_t keys : {30, 600})
        t.add(to_text("sink_", keys), only_half, [=](const graph& g) {
            const auto with_sink = [&](const tensor& x) {
                const tensor all =
                    causal(g)(x).op("concat", {{"axis", 3}}, {g.input({2, 1, 1}).broadcast({1, 2, 3, 1})});
                return all - all.reduce("max", {3});
            };
            return attend(g, {3, keys}, with_sink, [&](const tensor& p) { return p.slice(3, 0, keys); });
        });
    t.add("head_mask", only_half, [](const graph& g) {
        return attend(g, {20, 20}, unchanged, [&](const tensor& p) { return p * g.input({2, 1, 1}); });
    });
    t.add("epilogue", only_half, [](const graph& g) {
        const tensor y = attend(g, {80, 40, 64});
        const tensor padded = y.op("pad", {{"pads", dims{0, 1, 0, 0, 0, 2, 0, 3}}});
        return tensors{(y * g.input({1, 80, 2, 64})).slice(1, 3, 70), y.to(float_type).op("relu"), padded};
    });
    t.add("lowered", single, [](const graph& g) { return attend(g, {20, 40, 16, 4, 2}, causal(g), zero_for_nan); },
          {.options = {.compile = {.precision = half_type}}});
}

void near_misses(const table& t) {
    t.add("weights_returned", only_half, [](const graph& g) {
        const tensor weights = g.input({2, 9, 8}).dot(g.input({2, 8, 11})).softmax();
        return tensors{weights, weights.dot(g.input({2, 11, 8}))};
    });
    t.add("softmax_of_queries", only_half,
          [](const graph& g) { return g.input({2, 9, 8}).dot(g.input({2, 8, 9})).softmax(1).dot(g.input({2, 9, 8})); });
    t.add("dropout", only_half, [](const graph& g) {
        return attend(g, {9, 11}, unchanged, [&](const tensor& p) { return p * g.input({9, 11}); });
    });
}

void symbolic(const table& t) {
    static const expr batch = expr::symbol("batch");
    static const expr tokens = expr::symbol("tokens");
    static const expr past = expr::symbol("past");
    const auto at = [](int b, int s, int p) { return symbol_values{{"batch", b}, {"tokens", s}, {"past", p}}; };
    t.add("growing_cache", only_half,
          [](const graph& g) { return attend(g, {tokens, past, 64, 4, 2, batch}, causal(g), zero_for_nan); },
          {.sizes = {at(1, 1, 333), at(2, 70, 90), at(1, 2, 0), at(1, 0, 5), at(0, 3, 3)}});
    t.add("self_with_mask", only_half,
          [](const graph& g) {
              return attend(g, {tokens, tokens, 16, 2, 1, batch}, [&](const tensor& x) {
                  return hide(x, g.input({batch, 1, 1, tokens}, bool_type), -65504);
              });
          },
          {.sizes = {{{"batch", 2}, {"tokens", 72}}, {{"batch", 1}, {"tokens", 37}}}});
}

const table registered{"attention", {shapes, masks, bodies, near_misses, symbolic}};

} // namespace
} // namespace ingot::test
