// Updates in place, attention through a table of pages, and products with chosen experts.
#include "test/verify/table.hpp"

namespace ingot::test {
namespace {

/// Valid indices along `extent`, with repeats and negative ones.
tensor places(const graph& g, const dims& sizes, std::int64_t extent) {
    const tensor any = g.input(sizes, int8_type).to(int64_type);
    return any.with("fmod", {any.number(static_cast<double>(extent))});
}

void updates(const table& t) {
    for (const std::string reduction : {"none", "add"})
        t.add("last_use_" + reduction, {half_type, int8_type}, [=](const graph& g) {
            return g.input({40, 3, 16})
                .op("neg")
                .op("scatternd", {{"reduction", reduction}}, {places(g, {7, 1}, 4), g.input({7, 3, 16})});
        });
    t.add("slice_of_a_product", single, [](const graph& g) {
        return g.input({9, 8})
            .dot(g.input({8, 33}))
            .op("slice_scatter", {{"axis", 1}, {"start", 2}, {"step", 7}}, {g.input({9, 5})});
    });
}

void lookups(const table& t) {
    for (const std::int64_t tokens : {1, 40})
        t.add(to_text("pages_", tokens), {bf16_type}, [=](const graph& g) {
            const tensor pages = places(g, {2, 9}, 11);
            const auto cache = [&] {
                return g.input({11, 8, 2, 64})
                    .op("gather", {}, {pages})
                    .reshape({2, 72, 2, 64})
                    .transpose({0, 2, 1, 3});
            };
            return g.input({2, 4, tokens, 64}).op("dot_product_attention", {}, {cache(), cache()});
        });
    for (const std::int64_t page : {1, 5})
        t.add(to_text("pages_of_", page), {half_type}, [=](const graph& g) {
            // No page comes twice: equal keys would round alike, and their errors add up.
            const tensor spread = g.source("iota", {{"length", 300 / page}}) * 7 + places(g, {1}, 8);
            const tensor pages = spread.with("mod", {spread.number(307)});
            const auto cache = [&](std::int64_t size) {
                return g.input({307, page, size}).op("gather", {}, {pages}).reshape({1, 1, 300, size});
            };
            return g.input({1, 2, 70, 72}).op("dot_product_attention", {}, {cache(72), cache(40)});
        });
    t.add("experts", {bf16_type}, [](const graph& g) {
        return g.input({50, 64}).op("grouped_dot", {{"transposed", true}, {"rounded", true}},
                                    {g.input({3, 48, 64}), places(g, {50, 2}, 3)});
    });
}

const table programs{"serving", {updates, lookups}};

} // namespace
} // namespace ingot::test
