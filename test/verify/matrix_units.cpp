// What matrix instructions ask of operands: their types, their alignment, and two products in one kernel.
#include "test/verify/table.hpp"

namespace ingot::test {
namespace {

void operand_types(const table& t) {
    const types bytes{int8_type, uint8_type, fp8e4m3fn_type, fp8e5m2_type, fp8e4m3fnuz_type, fp8e5m2fnuz_type};
    t.add("bytes_along_depth", bytes, [](const graph& g) {
        return g.input({70, 144}).op("quant_dot", {}, {g.input({40, 144}).transpose({1, 0})});
    });
    t.add("bytes_along_rows", {int8_type, fp8e4m3fn_type},
          [](const graph& g) { return g.input({80, 48}).transpose({1, 0}).op("quant_dot", {}, {g.input({80, 32})}); });
    t.add("constant_bytes", {int8_type, fp8e4m3fn_type},
          [](const graph& g) { return g.input({33, 72}).op("quant_dot", {}, {g.weights({72, 40})}); });
    t.add("sums_that_wrap", {int8_type},
          [](const graph& g) { return g.input({32, 64}).dot(g.input({32, 64}).transpose({1, 0})); });

    verify_case tf32;
    tf32.options.compile.tf32 = true;
    t.add("tf32_constant", single, [](const graph& g) { return g.input({70, 44}).dot(g.weights({44, 36})); }, tf32);
    t.add(
        "tf32_unaligned", single, [](const graph& g) { return g.input({300, 130}).dot(g.weights({130, 136})); }, tf32);
    t.add(
        "tf32_along_rows", single,
        [](const graph& g) { return g.input({37, 24}).transpose({1, 0}).dot(g.input({37, 20})); }, tf32);
}

void split_floats(const table& t) {
    t.add("split_floats", single, [](const graph& g) { return g.input({150, 200}).dot(g.weights({200, 136})); });
    t.add("split_floats_long", single,
          [](const graph& g) { return g.input({40, 1100}).dot(g.input({24, 1100}).transpose({1, 0})); });
    t.add("split_floats_turned", single, [](const graph& g) { return g.input({520, 64}).dot(g.input({64, 20})); });
    t.add("split_floats_dual", single, [](const graph& g) {
        const tensor x = g.input({70, 96});
        return x.dot(g.weights({96, 40})).op("sigmoid") * x.dot(g.weights({96, 40}));
    });
    t.add("split_floats_of_infinities", single, [](const graph& g) {
        const tensor divisors = (g.input({70, 96}) * g.input({70, 96}).number(100)).op("nearbyint");
        return (g.input({70, 96}) / divisors).dot(g.input({40, 96}).op("nearbyint").transpose({1, 0}));
    });
}

void unaligned_operands(const table& t) {
    t.add("one_result_and_residual", {half_type},
          [](const graph& g) { return g.input({3, 1, 64}).dot(g.input({3, 64, 1})) + g.input({3, 1, 1}); });
    t.add("rows_through_an_index", {half_type}, [](const graph& g) {
        return g.input({90, 136}).op("gather", {}, {g.input({150}, int32_type)}).dot(g.weights({136, 72}));
    });
    t.add("odd_columns", {half_type}, [](const graph& g) { return g.input({40, 64}).dot(g.weights({64, 37})); });
    t.add("odd_depth", {half_type},
          [](const graph& g) { return g.input({40, 36}).dot(g.weights({24, 36}).transpose({1, 0})); });
    t.add("first_layer", {half_type, bf16_type}, [](const graph& g) {
        return g.input({2, 3, 17, 20})
            .op("convolution", {{"padding", {3, 2, 1, 3}}, {"stride", {2, 2}}}, {g.weights({16, 3, 7, 7})})
            .op("relu");
    });
    t.add("odd_channels", {half_type}, [](const graph& g) {
        return g.input({1, 11, 30}).op("convolution", {{"padding", {2}}, {"dilation", {2}}}, {g.input({24, 11, 3})});
    });
    for (const bool is_constant : {true, false})
        t.add(is_constant ? "depthwise_constant" : "depthwise_input", common_floats, [=](const graph& g) {
            const dims filters{16, 1, 3, 2};
            return g.input({2, 7, 6, 16})
                .transpose({0, 3, 1, 2})
                .op("convolution", {{"padding", {1, 1}}, {"group", 16}},
                    {is_constant ? g.weights(filters) : g.input(filters)});
        });
    t.add("channels_first", {half_type}, [](const graph& g) {
        const tensor x = g.input({2, 32, 7, 6}).op("relu");
        return x.op("convolution", {{"padding", {1, 1}}, {"group", 2}}, {g.input({32, 16, 3, 3})}) + x;
    });
}

void dual_products(const table& t) {
    const auto gate = [](const tensor& a, const tensor& b) { return a * a.op("sigmoid") * b; };
    for (const dims& size : {dims{72, 40, 48}, dims{35, 19, 27}, dims{3, 256, 256}})
        t.add("gated_" + label(size), common_floats, [=](const graph& g) {
            const tensor x = g.input({1, size[0], size[2]});
            return gate(x.dot(g.weights({size[2], size[1]})), x.dot(g.weights({size[2], size[1]})));
        });
    t.add("gated_few_rows", {float_type, double_type, int32_type, int64_type}, [](const graph& g) {
        const tensor x = g.input({1, 8});
        return x.dot(g.input({8, 8})) * x.dot(g.weights({8, 8}));
    });
    for (const int rows : {2, 40})
        t.add("gated_unlike_" + std::to_string(rows), {half_type}, [=](const graph& g) {
            const tensor x = g.input({rows, 256});
            const tensor first = x.dot(g.input({256, 256}));
            return tensors{gate(first, x.dot(g.input({256, 256}).transpose({1, 0}))), first};
        });
}

const table programs{"matrix_units", {operand_types, split_floats, unaligned_operands, dual_products}};

} // namespace
} // namespace ingot::test
