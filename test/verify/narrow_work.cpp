// Products of few columns, tiny rows, and maps that gather along their innermost dimension.
#include "test/verify/table.hpp"

namespace ingot::test {
namespace {

const expr rows = expr::symbol("rows");

/// Valid indices along `extent`, with repeats and negative ones.
tensor indices(const graph& g, const dims& sizes, double extent) {
    const tensor any = g.input(sizes, int8_type).to(int64_type);
    return any.with("fmod", {any.number(extent)});
}

void thin_products(const table& t) {
    t.add("one_column", matrix_floats,
          [](const graph& g) { return (g.input({4100, 17}).dot(g.weights({17, 1})) + g.weights({1})).op("tanh"); });
    t.add("any_rows", common_floats, [](const graph& g) { return g.input({rows, 8}).dot(g.input({8, 4})); },
          {.sizes = {{{"rows", 0}}, {{"rows", 70}}, {{"rows", 16500}}}});
    t.add("batches", single, [](const graph& g) {
        return g.input({3, 6, 1400}).transpose({0, 2, 1}).dot(g.input({3, 6, 27})) + g.input({3, 1400, 27});
    });
    t.add("channels_first", single, [](const graph& g) {
        return g.input({2, 8, 45, 47}).op("convolution", {{"padding", {1, 1}}}, {g.weights({5, 8, 3, 3})});
    });
    t.add("channels_last", single, [](const graph& g) {
        const tensor x = g.input({1, 66, 132, 12}).transpose({0, 3, 1, 2});
        return x.op("convolution", {{"stride", {1, 2}}}, {g.weights({8, 12, 3, 3})}).transpose({0, 2, 3, 1});
    });
}

void gathers(const table& t) {
    t.add("columns", widths,
          [](const graph& g) { return g.input({3, 11, 50}).op("gather", {{"axis", 2}}, {indices(g, {132}, 50)}); });
    t.add("columns_of_any_rows", {half_type},
          [](const graph& g) { return g.input({rows, 9, 20}).op("gather", {{"axis", 2}}, {indices(g, {31}, 20)}); },
          {.sizes = {{{"rows", 0}}, {{"rows", 3}}}});
    t.add("short_rows", {uint8_type, half_type},
          [](const graph& g) { return g.input({9, 9, 3}).op("gathernd", {}, {indices(g, {1500, 2}, 9)}); });
    t.add("short_side", widths, [](const graph& g) { return g.input({2, 700, 3}).transpose({0, 2, 1}); });
}

void reductions(const table& t) {
    t.add("tiny_rows", common_floats, [](const graph& g) { return g.input({rows, 3}).softmax(); },
          {.sizes = {{{"rows", 1}}, {{"rows", 700}}}});
    t.add("strided_windows", single, [](const graph& g) {
        const tensor x = g.input({2, 33, 12, 13});
        return tensors{
            x.op("pooling", {{"mode", "max"}, {"lengths", {5, 5}}, {"stride", {2, 2}}}),
            x.op("convolution", {{"group", 33}, {"stride", {2, 2}}, {"padding", {2, 2}}}, {g.weights({33, 1, 5, 5})})};
    });
    t.add("turned_output", {half_type},
          [](const graph& g) { return g.input({1, 2, 130, 32, 64}).reduce("max", {1}).transpose({0, 1, 4, 2, 3}); });
}

void turned_products(const table& t) {
    t.add("turned_product", {half_type},
          [](const graph& g) { return g.input({1, 8, 64, 64}).op("convolution", {}, {g.weights({64, 8, 1, 1})}); });
}

const table narrow_programs{"narrow", {thin_products, gathers, reductions, turned_products}};

} // namespace
} // namespace ingot::test
