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
    const auto gated = [](const tensor& both) { return both.slice(1, 0, 64).op("sigmoid") * both.slice(1, 64, 128); };
    for (const std::int64_t rows : {13, 300})
        t.add(to_text("ragged_mixture_", rows), {bf16_type, float_type}, [=](const graph& g) {
            const tensor ends = places(g, {5}, rows / 3).op("abs").op("prefix_scan_sum");
            const tensor both =
                g.input({rows, 64}).op("ragged_dot", {}, {g.input({5, 128, 64}).transpose({0, 2, 1}), ends});
            return gated(both).op("ragged_dot", {}, {g.input({5, 64, 40}), ends});
        });
    for (const bool keeps_inner : {false, true})
        t.add(keeps_inner ? "mixture_that_keeps_its_inner_rows" : "mixture", {half_type}, [=](const graph& g) {
            const tensor chosen = places(g, {40, 2}, 4);
            const tensor both =
                g.input({40, 32}).op("grouped_dot", {{"rounded", true}}, {g.input({4, 32, 128}), chosen});
            const tensor inner = gated((both + g.input({4, 128}).op("gather", {}, {chosen})).reshape({80, 128}));
            const tensor y =
                inner.op("grouped_dot", {{"rounded", true}}, {g.input({4, 64, 32}), chosen.reshape({80, 1})});
            return keeps_inner ? tensors{y, inner} : tensors{y};
        });
}

/// The first 20 tokens are a prompt, and so are those from 26 on. Each one between has keys of its own.
void ragged(const table& t) {
    static const expr tokens = expr::symbol("tokens");
    static const expr listed = expr::symbol("listed");
    const auto at = [](int s, int pages) { return symbol_values{{"tokens", s}, {"listed", pages}}; };
    t.add("ragged", {half_type},
          [](const graph& g) {
              const tensor shift = places(g, {listed}, 8).reduce("sum", {0});
              const tensor queries = g.input({1, 2, tokens, 32});
              const tensor spread = g.source("iota", {{"length", listed}}) * 7 + shift;
              const tensor pages = spread.with("mod", {spread.number(151)});
              const auto cache = [&] {
                  return g.input({151, 16, 32}).op("gather", {}, {pages}).reshape({1, 1, 16 * listed, 32});
              };
              const tensor token = g.source("iota", {{"length", tokens}}).reshape({tokens, 1});
              const tensor sequence = (token + -19).with("max", {token.number(0)}).with("min", {token.number(7)});
              const tensor first = sequence * 300 + places(g, {tokens, 1}, 8).op("abs");
              const tensor key = g.source("iota", {{"length", 16 * listed}});
              return queries.op("dot_product_attention", {{"extras", {"hidden", "hidden"}}},
                                {cache(), cache(), key.with("less", {first}), key.with("greater", {first + 270})});
          },
          {.sizes = {at(70, 150), at(24, 96), at(3, 0), at(0, 8)}});
}

const table programs{"serving", {updates, lookups, ragged}};

} // namespace
} // namespace ingot::test
