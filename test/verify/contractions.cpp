#include "test/verify/table.hpp"

namespace ingot::test {
namespace {

void matmul_sizes(const table& t) {
    const auto add = [&](int m, int n, int k, const types& each_type) {
        t.add("matmul_" + label(dims{m, n, k}), each_type,
              [=](const graph& g) { return g.input({m, k}).dot(g.input({k, n})); });
    };
    add(64, 64, 64, all_floats);
    add(37, 41, 43, {float_type, half_type, bf16_type, double_type, int8_type, int32_type, int64_type});
    add(1, 1, 1, common_floats);
    add(0, 8, 8, common_floats);
    add(8, 0, 8, single);
    add(5, 7, 0, common_floats);
    add(1, 257, 300, matrix_floats);
    add(300, 1, 257, common_floats);
    add(33, 65, 1, common_floats);
    add(17, 9, 17, common_floats);
    add(129, 129, 65, matrix_floats);
    add(128, 136, 72, matrix_floats);
    add(4, 16, 8200, common_floats);
    add(257, 264, 128, matrix_floats);
    add(2048, 1024, 64, {half_type});
    add(1025, 1032, 40, single);
}

void matmul_operands(const table& t) {
    for (const dims& size : {dims{48, 40, 56}, dims{35, 19, 27}}) {
        const expr m = size[0];
        const expr n = size[1];
        const expr k = size[2];
        t.add("left_transposed_" + label(size), common_floats,
              [=](const graph& g) { return g.input({k, m}).transpose({1, 0}).dot(g.input({k, n})); });
        t.add("right_transposed_" + label(size), common_floats,
              [=](const graph& g) { return g.input({m, k}).dot(g.input({n, k}).transpose({1, 0})); });
        t.add("constant_right_" + label(size), matrix_floats,
              [=](const graph& g) { return g.input({3, m, k}).dot(g.weights({k, n})); });
        t.add("constant_left_" + label(size), common_floats,
              [=](const graph& g) { return g.weights({m, k}).dot(g.input({3, k, n})); });
        t.add("batched_" + label(size), common_floats,
              [=](const graph& g) { return g.input({2, 3, m, k}).dot(g.input({2, 3, k, n})); });
    }
    t.add("crossed_batches", common_floats,
          [](const graph& g) { return g.input({3, 1, 17, 24}).dot(g.input({1, 4, 24, 9})); });
    t.add("many_small_batches", single,
          [](const graph& g) { return g.input({70001, 1, 2}).dot(g.input({70001, 2, 2})); });
    t.add("own_transpose", common_floats, [](const graph& g) {
        const tensor x = g.input({33, 40});
        return x.dot(x.transpose({1, 0}));
    });
    t.add("unaligned_slices", common_floats,
          [](const graph& g) { return g.input({32, 72}).slice(1, 3, 67).dot(g.input({64, 48}).slice(1, 1, 33)); });
    t.add("broadcast_depth", single,
          [](const graph& g) { return g.input({20, 1}).broadcast({20, 24}).dot(g.input({24, 16})); });
    t.add("computed_operands", common_floats,
          [](const graph& g) { return g.input({20, 37}).op("exp").dot((g.input({37, 18}) + 1).op("log")); });
    t.add("gathered_rows", common_floats, [](const graph& g) {
        return g.weights({50, 32}).op("gather", {}, {g.input({19}, int32_type)}).dot(g.weights({32, 24}));
    });
    t.add("concatenated_depth", common_floats, [](const graph& g) {
        return g.input({18, 13}).op("concat", {{"axis", 1}}, {g.input({18, 27})}).dot(g.weights({40, 24}));
    });
    t.add("dequantized_weights", common_floats, [](const graph& g) {
        return g.input({5, 64}).dot(g.input({64, 40}, int8_type).to(g.type()) * g.weights({40}));
    });
    t.add("widened_operands", {half_type, int8_type}, [](const graph& g) {
        const element_type wide = is_float(g.type()) ? float_type : int32_type;
        return g.input({33, 64}).to(wide).dot(g.input({64, 40}).to(wide));
    });
}

void matmul_epilogues(const table& t) {
    const auto add = [&](const std::string& name, const std::function<outputs(const graph&, tensor)>& finish) {
        t.add(name, common_floats,
              [=](const graph& g) { return finish(g, g.input({2, 35, 40}).dot(g.weights({40, 48}))); });
    };
    add("bias_gelu", [](const graph& g, tensor y) { return (y + g.weights({48})).op("gelu"); });
    add("row_scale_residual", [](const graph& g, tensor y) { return y * g.input({35, 1}) + g.input({2, 35, 48}); });
    add("split_heads", [](const graph&, tensor y) { return y.reshape({2, 35, 3, 16}).transpose({0, 2, 1, 3}); });
    add("transposed_result", [](const graph&, tensor y) { return y.op("relu").transpose({0, 2, 1}); });
    add("sliced_result", [](const graph&, tensor y) { return tensors{y.slice(2, 0, 16), y.slice(2, 16, 48) * 2}; });
    add("gated_result", [](const graph&, tensor y) { return y.slice(2, 0, 24).op("sigmoid") * y.slice(2, 24, 48); });
    add("padded_result", [](const graph&, tensor y) { return (y + 1).op("pad", {{"pads", {0, 1, 0, 0, 1, 3}}}); });
    add("broadcast_result", [](const graph& g, tensor y) { return y + g.input({3, 1, 1, 1}); });
    add("two_results", [](const graph&, tensor y) { return tensors{y, y.op("tanh")}; });
    add("quantized_result", [](const graph&, tensor y) { return (y * 8).op("nearbyint").to(int8_type); });
    add("compared_result", [](const graph& g, tensor y) { return y.with("greater", {g.input({48})}); });
    add("reduced_result", [](const graph&, tensor y) { return y.reduce("max", {1}); });
    add("normalized_result", [](const graph& g, tensor y) { return (y + g.input({2, 35, 48})).op("layer_norm"); });
    add("sum_of_products", [](const graph& g, tensor y) { return y + g.input({35, 9}).dot(g.input({9, 48})); });
}

void networks(const table& t) {
    const auto feed_forward = [](const graph& g) {
        const tensor x = g.input({2, 17, 64});
        const tensor hidden = (x.dot(g.weights({64, 160})) * 0.25 + g.weights({160})).op("gelu");
        return (x + hidden.dot(g.weights({160, 64}))).op("layer_norm", {}, {g.weights({64}), g.weights({64})});
    };
    t.add("feed_forward", matrix_floats, feed_forward);
    for (const element_type precision : {half_type, bf16_type})
        t.add(to_text("feed_forward_as_", precision), single, feed_forward,
              {.options = {.compile = {.precision = precision}}});
    t.add("gated_feed_forward", matrix_floats, [](const graph& g) {
        const tensor x = g.input({9, 64}).op("rms_norm");
        const tensor gate = x.dot(g.weights({64, 96}));
        return (gate * gate.op("sigmoid") * x.dot(g.weights({64, 96}))).dot(g.weights({96, 64}));
    });
    t.add("self_attention", matrix_floats, [](const graph& g) {
        const tensor x = g.input({2, 19, 48});
        const auto heads = [&](const integers& order) {
            return (x.dot(g.weights({48, 48})) + g.weights({48})).reshape({2, 19, 3, 16}).transpose(order);
        };
        const tensor scores = heads({0, 2, 1, 3}).dot(heads({0, 2, 3, 1})) * 0.0625 + g.input({2, 1, 1, 19});
        return scores.softmax().dot(heads({0, 2, 1, 3})).transpose({0, 2, 1, 3}).reshape({2, 19, 48});
    });
    t.add("residual_block", common_floats, [](const graph& g) {
        const auto layer = [&](const tensor& x) {
            return x.op("convolution", {{"padding", {1, 1}}}, {g.weights({16, 16, 3, 3})}) * g.weights({16, 1, 1}) +
                   g.weights({16, 1, 1});
        };
        const tensor x = g.input({2, 16, 9, 9});
        const tensor y = (layer(layer(x).op("relu")) + x).op("relu");
        return y.op("pooling", {{"mode", "max"}, {"lengths", {3, 3}}, {"stride", {2, 2}}}).reduce("mean", {2, 3});
    });
}

void convolutions(const table& t) {
    const auto add = [&](const std::string& name, const dims& image, const dims& filters, const attributes& values) {
        t.add("convolution_" + name, common_floats, [=](const graph& g) {
            const tensor x = g.input(image);
            const operation op = make_op("convolution", values);
            return tensor{x.owner, x.owner->add_instruction(op, x.ins, g.weights(filters).ins)};
        });
    };
    add("3x3", {2, 16, 14, 14}, {24, 16, 3, 3}, {{"padding", {1, 1}}});
    add("1x1", {2, 32, 7, 9}, {40, 32, 1, 1}, {});
    add("1x1_strided", {1, 16, 9, 9}, {8, 16, 1, 1}, {{"stride", {2, 2}}});
    add("stem", {1, 3, 33, 33}, {16, 3, 7, 7}, {{"padding", {3, 3}}, {"stride", {2, 2}}});
    add("patches", {2, 3, 32, 32}, {24, 3, 8, 8}, {{"stride", {8, 8}}});
    add("primes", {3, 5, 11, 13}, {7, 5, 2, 3}, {{"padding", {0, 2, 1, 0}}, {"stride", {1, 2}}});
    add("dilated", {1, 8, 15, 15}, {8, 8, 3, 3}, {{"padding", {2, 2}}, {"dilation", {2, 3}}});
    add("grouped", {2, 16, 8, 8}, {12, 4, 3, 3}, {{"padding", {1, 1}}, {"group", 4}});
    add("depthwise", {2, 12, 9, 9}, {12, 1, 3, 3}, {{"padding", {1, 1}}, {"group", 12}});
    add("depthwise_doubled", {1, 5, 9, 9}, {10, 1, 3, 3}, {{"stride", {2, 2}}, {"group", 5}});
    add("1d", {2, 10, 67}, {9, 10, 5}, {{"padding", {2}}});
    add("3d", {1, 4, 5, 6, 7}, {6, 4, 3, 3, 3}, {{"padding", {1, 1, 1}}});
    add("no_images", {0, 4, 5, 5}, {6, 4, 3, 3}, {});
    add("wide", {2, 64, 20, 20}, {136, 64, 3, 3}, {{"padding", {1, 1}}});
    t.add("convolution_variable_weights", {bf16_type, double_type},
          [](const graph& g) { return g.input({1, 8, 7, 7}).op("convolution", {}, {g.input({8, 8, 3, 3})}); });
    t.add("convolution_of_computed_image", common_floats, [](const graph& g) {
        return (g.input({1, 8, 7, 7}) + 1).op("convolution", {{"padding", {1, 1}}}, {g.weights({8, 8, 3, 3})});
    });
    t.add("convolution_channels_last", common_floats, [](const graph& g) {
        const tensor y =
            g.input({2, 9, 9, 16}).transpose({0, 3, 1, 2}).op("convolution", {}, {g.weights({8, 16, 3, 3})});
        return (y.transpose({0, 2, 3, 1}) + g.weights({8})).op("relu");
    });
}

const table contractions{"contract", {matmul_sizes, matmul_operands, matmul_epilogues, networks, convolutions}};

} // namespace
} // namespace ingot::test
