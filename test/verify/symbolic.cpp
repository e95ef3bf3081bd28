// Each of these is compiled once, and runs at several sizes.

#include "test/verify/table.hpp"

namespace ingot::test {
namespace {

const expr a = expr::symbol("a");
const expr b = expr::symbol("b");
const expr c = expr::symbol("c");

void maps(const table& t) {
    t.add("chain", widths, [](const graph& g) { return g.input({a, b}) * g.input({b}) + g.input({a, 1}); });
    t.add("fixed_rows", common_floats,
          [](const graph& g) { return (g.input({a, b, 16}) + g.weights({16})).op("gelu"); });
    t.add("either_may_be_one", single, [](const graph& g) { return g.input({a, 3}) + g.input({b, 3}); },
          {.sizes = {{{"a", 1}, {"b", 5}}, {{"a", 5}, {"b", 1}}, {{"a", 4}, {"b", 4}}, {{"a", 0}, {"b", 1}}}});
    t.add("transpose", common_floats, [](const graph& g) { return g.input({a, b, c}).transpose({2, 0, 1}); });
    t.add("reshape_of_transpose", single,
          [](const graph& g) { return g.input({a, b, 6}).transpose({1, 0, 2}).reshape({2 * a, 3 * b}); });
    t.add("concat", common_floats,
          [](const graph& g) { return g.input({2, a, 8}).op("concat", {{"axis", 1}}, {g.input({2, b, 8})}); });
    t.add("slices", single, [](const graph& g) {
        const tensor x = g.input({a, b});
        return tensors{x.slice(1, 1, -1), x.slice(1, -1, -1000, -2), x.slice(0, a / 2, a), x.slice(1, 0, 5)};
    });
    t.add("pad_to_multiple", single, [](const graph& g) {
        return g.input({3, a})
            .op("pad", {{"pads", dims{0, 0, 0, ceil_div(a, 8) * 8 - a}}})
            .reshape({3, ceil_div(a, 8), 8});
    });
    t.add("embedding", common_floats, [](const graph& g) {
        const expr length = expr::symbol("length", {1, 70});
        return g.weights({53, 24}).op("gather", {}, {g.input({a, length}, int64_type)}) +
               g.weights({70, 24}).slice(0, 0, length);
    });
    t.add("sizes_as_data", single, [](const graph& g) {
        const tensor count = g.source("sizes", {{"values", dims{a * b + 1}}});
        return tensors{g.input({a, b}) / count.to(g.type()), g.source("iota", {{"length", a + b}}), count};
    });
    t.add("outputs_are_inputs", single, [](const graph& g) { return tensors{g.input({a, b}), g.input({b})}; });
    t.add("append_to_cache", {half_type}, [](const graph& g) {
        return g.input({a, 2, b, 8})
            .op("concat_past_present", {{"kv_num_heads", 2}}, {g.input({a}, int32_type), g.input({a, 2, 70, 8})});
    });
}

void reductions(const table& t) {
    const verify_case short_and_long{
        .sizes = {{{"a", 2}, {"b", 0}}, {{"a", 70}, {"b", 1}}, {{"a", 5}, {"b", 128}}, {{"a", 2}, {"b", 9001}}}};
    t.add("row_sums", common_floats, [](const graph& g) { return g.input({a, b}).reduce("sum", {1}); }, short_and_long);
    t.add("softmax", matrix_floats, [](const graph& g) { return g.input({a, b}).softmax(); }, short_and_long);
    t.add(
        "layer_norm", common_floats,
        [](const graph& g) { return g.input({a, b}).op("layer_norm", {}, {g.input({b})}); }, short_and_long);
    t.add("rms_norm_fixed_rows", common_floats, [](const graph& g) { return g.input({a, b, 96}).op("rms_norm"); });
    t.add("column_means", common_floats, [](const graph& g) { return g.input({a, b, 24}).reduce("mean", {1}); });
    t.add("outer_axes", single, [](const graph& g) { return g.input({a, b, c}).reduce("max", {0, 2}); });
    t.add("argmax", single, [](const graph& g) { return g.input({a, b}).op("argmax", {{"axis", 1}}); });
    t.add("pooling", single, [](const graph& g) {
        return g.input({2, 3, a, b}).op("pooling", {{"lengths", {3, 3}}, {"stride", {2, 2}}, {"padding", {1, 1}}});
    });
}

void contractions(const table& t) {
    t.add("matmul", matrix_floats, [](const graph& g) { return g.input({a, b}).dot(g.input({b, c})); },
          {.sizes = {{{"a", 0}, {"b", 3}, {"c", 2}},
                     {{"a", 3}, {"b", 0}, {"c", 2}},
                     {{"a", 1}, {"b", 1}, {"c", 1}},
                     {{"a", 64}, {"b", 64}, {"c", 64}},
                     {{"a", 130}, {"b", 37}, {"c", 67}}}});
    t.add("linear", matrix_floats,
          [](const graph& g) { return (g.input({a, b, 40}).dot(g.weights({40, 56})) + g.weights({56})).op("relu"); });
    t.add("attention", common_floats, [](const graph& g) {
        const auto heads = [&](const expr& tokens) { return g.input({a, tokens, 2, 16}).transpose({0, 2, 1, 3}); };
        const tensor query = heads(b);
        const tensor scores = query.dot(heads(c).transpose({0, 1, 3, 2})) * 0.25;
        return scores.softmax().dot(heads(c)).transpose({0, 2, 1, 3}).reshape({a, b, 32});
    });
    t.add("convolution_batch", common_floats, [](const graph& g) {
        return g.input({a, 8, 6, 6}).op("convolution", {{"padding", {1, 1}}}, {g.weights({16, 8, 3, 3})}).op("relu");
    });
    t.add("convolution_image", common_floats, [](const graph& g) {
        return g.input({2, 3, a, b})
            .op("convolution", {{"padding", {1, 1}}, {"stride", {2, 2}}}, {g.weights({8, 3, 3, 3})});
    });
}

const table symbolic{"symbolic", {maps, reductions, contractions}};

} // namespace
} // namespace ingot::test
