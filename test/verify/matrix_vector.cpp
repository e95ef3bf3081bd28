// Products of a few rows with weights that are large enough to be streamed.
#include "test/verify/table.hpp"

namespace ingot::test {
namespace {

/// The weights lie as [columns, depth].
tensor linear(const graph& g, const tensor& x, const expr& columns, const expr& depth) {
    return x.dot(g.input({columns, depth}).transpose({1, 0}));
}

void sizes(const table& t) {
    const auto add = [&](int m, int n, int k, const types& each_type) {
        t.add("along_depth_" + label(dims{m, n, k}), each_type,
              [=](const graph& g) { return linear(g, g.input({m, k}), n, k); });
        t.add("along_columns_" + label(dims{m, n, k}), each_type,
              [=](const graph& g) { return g.input({m, k}).dot(g.input({k, n})); });
    };
    add(1, 64, 1024, {float_type, half_type, double_type, int8_type});
    add(3, 202, 336, matrix_floats);
    add(9, 257, 272, {half_type});
    add(16, 136, 528, {bf16_type});
    add(3, 8200, 32, common_floats);
    add(1, 4301, 256, {half_type});
    add(1, 7, 9416, {half_type});
    add(2, 67, 1040, {bf16_type, int8_type});
}

void fusions(const table& t) {
    t.add("symbolic_rows", common_floats, [](const graph& g) {
        const expr rows = expr::symbol("rows");
        return (linear(g, g.input({rows, 256}), 264, 256) + g.input({264})).op("relu") + g.input({rows, 264});
    });
    t.add("constant_along_columns", {half_type},
          [](const graph& g) { return g.input({1, 1000}).dot(g.weights({1000, 264})); });
    t.add("batched", {half_type}, [](const graph& g) { return g.input({2, 2, 512}).dot(g.input({2, 512, 128})); });
    t.add("gated", {half_type}, [](const graph& g) {
        const tensor x = g.input({2, 256});
        return linear(g, x, 256, 256).op("sigmoid") * linear(g, x, 256, 256);
    });
    t.add("heads", {half_type}, [](const graph& g) {
        return linear(g, g.input({5, 256}), 256, 256).reshape({5, 4, 64}).transpose({1, 0, 2});
    });
}

void norms(const table& t) {
    t.add("rms_norm", matrix_floats,
          [](const graph& g) { return linear(g, g.input({1, 1000}).op("rms_norm", {}, {g.input({1000})}), 72, 1000); });
    t.add("layer_norm_between", common_floats, [](const graph& g) {
        const tensor x = linear(g, g.input({1, 256}), 512, 256) + g.input({1, 512});
        const tensor normed = x.op("layer_norm", {}, {g.input({512}), g.input({512})});
        return linear(g, normed, 512, 512).op("sigmoid") * linear(g, normed, 512, 512) + x;
    });
    t.add("long_rms_norm", {half_type},
          [](const graph& g) { return g.input({1, 16384}).op("rms_norm").dot(g.input({16384, 5})); });
}

const table registered{"matrix_vector", {sizes, fusions, norms}};

} // namespace
} // namespace ingot::test
