// What a GPU computes with no general product: depthwise convolutions, poolings, and images of few channels.
#include "test/verify/table.hpp"

namespace ingot::test {
namespace {

const expr a = expr::symbol("a");
const expr b = expr::symbol("b");
const expr c = expr::symbol("c");

/// [batch, channels, axes...] of an input whose sizes are [batch, axes..., channels].
tensor channels_last(const graph& g, const dims& sizes) {
    integers order = identity_permutation(sizes.size());
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
    return g.input(sizes).transpose(order);
}

tensor convolved(const tensor& x, const tensor& filters, const attributes& values) {
    return {x.owner, x.owner->add_instruction(make_op("convolution", values), x.ins, filters.ins)};
}

void depthwise(const table& t) {
    const auto add = [&](const std::string& name, const types& each_type, const dims& image, const dims& filters,
                         attributes values, const verify_case& extras = {}) {
        values.push_back({"group", image.back()});
        const auto build = [=](const graph& g) {
            return convolved(channels_last(g, image), g.weights(filters), values);
        };
        t.add("depthwise_" + name, each_type, build, extras);
    };
    add("3x3", all_floats, {2, 9, 11, 24}, {24, 1, 3, 3}, {{"padding", {1, 1}}});
    add("7x7", {half_type}, {1, 8, 9, 6}, {6, 1, 7, 7}, {{"padding", {3, 3}}});
    add("strided", {half_type}, {2, 13, 10, 5}, {5, 1, 5, 3}, {{"padding", {2, 0, 1, 1}}, {"stride", {2, 2}}});
    add("dilated", single, {1, 12, 11, 8}, {8, 1, 3, 3}, {{"padding", {2, 3}}, {"dilation", {2, 3}}});
    add("tripled", {half_type}, {1, 7, 8, 4}, {12, 1, 3, 3}, {{"padding", {1, 1}}});
    add("causal_1d", {bf16_type}, {2, 37, 16}, {16, 1, 4}, {{"padding", {3, 0}}});
    add("3d", {half_type}, {1, 4, 5, 6, 8}, {8, 1, 3, 2, 3}, {{"padding", {1, 0, 1}}});
    add("any_size", {half_type}, {a, b, c, 8}, {8, 1, 3, 3}, {{"padding", {1, 1}}},
        {.sizes = {{{"a", 0}, {"b", 3}, {"c", 3}}, {{"a", 1}, {"b", 1}, {"c", 1}}, {{"a", 2}, {"b", 9}, {"c", 7}}}});
    t.add("depthwise_channels_first", common_floats, [](const graph& g) {
        return convolved(g.input({2, 5, 9, 10}), g.input({5, 1, 3, 3}), {{"padding", {1, 1}}, {"group", 5}});
    });
    t.add("depthwise_between_elementwise", {half_type}, [](const graph& g) {
        const tensor x = channels_last(g, {1, 7, 9, 8});
        const tensor y =
            convolved(x + g.weights({8, 1, 1}), g.weights({8, 1, 3, 3}), {{"padding", {1, 1}}, {"group", 8}});
        return tensors{(y + x).op("gelu"), y.slice(2, 1, 5), y.op("pad", {{"pads", {0, 0, 1, 0, 0, 0, 0, 2}}})};
    });
}

/// A CPU leaves the channels of these first.
void pointwise(const table& t) {
    t.add("pointwise_channels_first", common_floats, [](const graph& g) {
        const attributes window{{"padding", {1, 0, 2, 1}}, {"stride", {2, 1}}, {"dilation", {3, 2}}, {"group", 2}};
        return (convolved(g.input({2, 6, 15, 9}), g.weights({38, 3, 1, 1}), window) + g.weights({38, 1, 1})).op("relu");
    });
    t.add("pointwise_any_size", single,
          [](const graph& g) { return convolved(channels_last(g, {a, b, 5}), g.input({17, 5, 1}), {}); },
          {.sizes = {{{"a", 0}, {"b", 3}}, {{"a", 1}, {"b", 1}}, {{"a", 2}, {"b", 75}}}});
}

void poolings(const table& t) {
    t.add("max_pool", {half_type, int8_type}, [](const graph& g) {
        return channels_last(g, {2, 13, 12, 16})
            .op("pooling", {{"mode", "max"}, {"lengths", {3, 3}}, {"stride", {2, 2}}, {"padding", {1, 1}}});
    });
    t.add("max_pool_indices", {half_type}, [](const graph& g) {
        return g.input({2, 3, 7, 6}).op("max_pooling_indices", {{"lengths", {3, 2}}, {"padding", {1, 0}}});
    });
    t.add("counted_average_pool", common_floats, [](const graph& g) {
        return channels_last(g, {1, 10, 9, 8})
            .op("pooling", {{"lengths", {3, 4}}, {"stride", {2, 1}}, {"padding", {1, 1}}, {"ceil_mode", true}});
    });
}

void images(const table& t) {
    const auto add = [&](const std::string& name, const types& each_type, const dims& image, const dims& filters,
                         const attributes& values, const verify_case& extras = {}) {
        const auto build = [=](const graph& g) { return convolved(g.input(image), g.weights(filters), values); };
        t.add("image_" + name, each_type, build, extras);
    };
    add("3x3", {half_type, bf16_type}, {2, 3, 15, 19}, {32, 3, 3, 3}, {{"padding", {1, 1}}, {"stride", {2, 2}}});
    add("grey", {half_type}, {2, 1, 9, 11}, {6, 1, 5, 5}, {{"padding", {2, 1, 0, 2}}});
    add("of_6_channels", {half_type}, {1, 6, 9, 9}, {21, 6, 3, 2}, {{"dilation", {2, 3}}});
    add("of_many_filters", {half_type}, {1, 2, 5, 6}, {200, 2, 3, 3}, {});
    add("of_one_filter", {half_type, bf16_type}, {2, 6, 20, 8}, {1, 6, 3, 2},
        {{"padding", {1, 0}}, {"stride", {2, 1}}});
    add("to_one_result", {half_type}, {1, 4, 2}, {1, 4, 2}, {});
    add("1d", {half_type}, {2, 1, 203}, {40, 1, 10}, {{"stride", {5}}});
    add("3d", {half_type}, {1, 3, 4, 7, 9}, {16, 3, 2, 3, 3}, {{"padding", {1, 1, 1}}, {"stride", {1, 2, 2}}});
    add("tf32", single, {1, 3, 9, 9}, {16, 3, 3, 3}, {}, {.options = {.compile = {.tf32 = true}}});
    add("narrowed", single, {1, 3, 9, 9}, {16, 3, 3, 3}, {{"padding", {1, 1}}},
        {.options = {.compile = {.precision = half_type}}});
    add("of_any_size", {half_type}, {a, 3, b, c}, {16, 3, 3, 3}, {{"padding", {1, 1}}, {"stride", {2, 2}}},
        {.sizes = {{{"a", 0}, {"b", 3}, {"c", 3}}, {{"a", 1}, {"b", 1}, {"c", 1}}, {{"a", 2}, {"b", 19}, {"c", 40}}}});
    add("in_patches", {half_type}, {a, 3, 9, 16}, {24, 3, 4, 8}, {{"stride", {4, 8}}});
    add("in_odd_patches", {half_type}, {1, 3, 14, 21}, {16, 3, 7, 7}, {{"stride", {7, 7}}});
    t.add("image_channels_last", {half_type}, [](const graph& g) {
        const tensor x = (channels_last(g, {2, 11, 10, 3}) + g.weights({3, 1, 1})) * 0.5;
        const tensor y = convolved(x, g.input({24, 3, 3, 3}), {{"padding", {1, 1}}});
        return (y + g.input({2, 24, 11, 10})).op("relu").op("pad", {{"pads", {0, 0, 1, 1, 0, 0, 1, 1}}});
    });
    t.add("image_channels_last_in_patches", {half_type}, [](const graph& g) {
        return convolved(channels_last(g, {2, 8, 16, 3}), g.input({16, 3, 4, 8}), {{"stride", {4, 8}}});
    });
    t.add("image_transposed", {half_type}, [](const graph& g) {
        return g.input({2, 4, 5, 6})
            .op("transposed_convolution", {{"stride", {2, 2}}, {"padding", {1, 1, 0, -1}}}, {g.weights({4, 5, 3, 4})});
    });
    t.add("transposed_by_phases", {half_type}, [](const graph& g) {
        return g.input({1, 32, 3, 4})
            .op("transposed_convolution", {{"stride", {2, 3}}, {"padding", {1, 0, 0, -1}}},
                {g.weights({32, 32, 3, 5})});
    });
    t.add("reflected_borders", single, [](const graph& g) {
        const tensor x =
            g.input({1, 2, 4, 19}).op("extend", {{"axis", 3}, {"before", 3}, {"after", 1}, {"reflects", true}});
        return x.op("extend", {{"axis", 2}, {"before", 0}, {"after", 2}});
    });
    t.add("image_quantized", {int8_type}, [](const graph& g) {
        return g.input({1, 3, 9, 12}).op("quant_convolution", {{"padding", {1, 1}}}, {g.weights({16, 3, 3, 3})});
    });
}

/// Narrow convolutions, for which Hopper stages each tile's pixels with their halo.
void halos(const table& t) {
    const auto add = [&](const std::string& name, const types& each_type, const dims& image, const dims& filters,
                         const attributes& values, const verify_case& extras = {}) {
        const auto build = [=](const graph& g) {
            return convolved(channels_last(g, image), g.weights(filters), values);
        };
        t.add("halo_" + name, each_type, build, extras);
    };
    add("3x3", {half_type, bf16_type}, {2, 90, 100, 24}, {24, 24, 3, 3}, {{"padding", {1, 1}}});
    add("to_three_channels", {half_type}, {1, 130, 133, 16}, {3, 16, 5, 5}, {{"padding", {2, 2}}});
    add("1d", {half_type}, {2, 9001, 16}, {16, 16, 7}, {{"padding", {9, 9}}, {"dilation", integers{3}}});
    add("3d", {half_type}, {1, 9, 40, 48, 16}, {8, 16, 3, 3, 3}, {{"padding", {1, 1, 1}}});
    add("grouped", {half_type}, {2, 40, 56, 64}, {64, 16, 3, 3}, {{"padding", {1, 1}}, {"group", 4}});
    add("of_any_size", {half_type}, {a, b, c, 16}, {8, 16, 3, 3}, {{"padding", {1, 1}}},
        {.sizes = {{{"a", 1}, {"b", 2}, {"c", 3}}, {{"a", 2}, {"b", 150}, {"c", 152}}}});
    t.add("halo_with_residual_and_pad", {half_type}, [](const graph& g) {
        const tensor x = channels_last(g, {1, 120, 150, 16});
        const tensor y = convolved(x, g.input({16, 16, 3, 3}), {{"padding", {1, 1}}});
        return (y + x).op("relu").op("pad", {{"pads", {0, 0, 1, 1, 0, 0, 1, 1}}});
    });
}

void neighbours(const table& t) {
    const auto same = [](const graph& g, const tensor& x, int filters) {
        return convolved(x, g.weights({filters, x.ins->dims()[1], 3, 3}), {{"padding", {1, 1}}}) +
               g.weights({filters, 1, 1});
    };
    for (const bool has_norms : {false, true})
        t.add(has_norms ? "dense_block_with_norms" : "dense_block", common_floats, [=](const graph& g) {
            const tensor first = same(g, channels_last(g, {a, 5, 6, 8}), 16);
            tensors later;
            for (int layer = 0; layer < 4; ++layer) {
                const tensor all = later.empty() ? first : first.op("concat", {{"axis", 1}}, later);
                later.push_back(same(g, has_norms ? (all * 0.5).op("relu") : all, 8));
            }
            return later.back();
        });
    t.add("groups_of_few_channels", common_floats, [](const graph& g) {
        const attributes values{{"padding", {1, 0, 2, 1}}, {"stride", {2, 1}}, {"dilation", {1, 2}}, {"group", 6}};
        return tensors{convolved(channels_last(g, {a, 9, 11, 24}), g.weights({24, 4, 3, 3}), values),
                       convolved(g.input({1, 18, 8, 7}), g.input({12, 3, 2, 3}), values)};
    });
    t.add("behind_upsampling", matrix_floats, [=](const graph& g) {
        const tensor x = channels_last(g, {a, 5, 3, 32}).reshape({a, 32, 5, 1, 3, 1});
        return same(g, x.broadcast({a, 32, 5, 2, 3, 2}).reshape({a, 32, 10, 6}), 32);
    });
    t.add("gated_convolutions", {half_type}, [=](const graph& g) {
        const tensor y = same(g, channels_last(g, {2, 5, 6, 8}), 64) + same(g, channels_last(g, {2, 5, 6, 16}), 64);
        return y.slice(1, 0, 32).op("tanh") * y.slice(1, 32, 64).op("sigmoid");
    });
    t.add("gated_linear_unit", {half_type, bf16_type}, [](const graph& g) {
        const tensor y = g.input({a, 7, 40}).dot(g.weights({40, 96})) + g.weights({96});
        return y.slice(2, 48, 96).op("gelu") * y.slice(2, 0, 48);
    });
    t.add("gated_linear_unit_of_bytes", {int8_type, fp8e4m3fn_type}, [](const graph& g) {
        const tensor sums = g.input({a, 7, 48}).reshape({a * 7, 48}).op("quant_dot", {}, {g.weights({48, 96})});
        const tensor y = sums.to(float_type) * g.input({96}, float_type) * 0.001;
        return y.slice(1, 48, 96).op("sigmoid") * y.slice(1, 0, 48);
    });
    t.add("product_of_odd_depth", {half_type},
          [](const graph& g) { return g.input({2, 130, 67}).op("relu").dot(g.weights({67, 256})); });
    t.add("transposed_and_cropped", {half_type}, [=](const graph& g) {
        const tensor y =
            channels_last(g, {a, 4, 3, 16})
                .op("transposed_convolution", {{"stride", {2, 2}}, {"padding", {1, 1}}}, {g.weights({16, 8, 4, 4})});
        return y + same(g, y.op("relu"), 8);
    });
}

const table direct_convolutions{"direct", {depthwise, pointwise, poolings, images, halos, neighbours}};

} // namespace
} // namespace ingot::test
