#include "test/labelled.hpp"

#include <ingot/analysis/constants.hpp>
#include <ingot/analysis/cost.hpp>
#include <ingot/analysis/dominators.hpp>
#include <ingot/analysis/liveness.hpp>
#include <ingot/analysis/sizes.hpp>

#include <doctest/doctest.h>

#include <random>

using namespace ingot;
using test::labelled;

namespace {

/// True if a path leads from `ins` to where the graph ends, and avoids `closed`.
bool escapes(instruction_ref ins, instruction_ref closed, bool forwards) {
    const std::vector<instruction_ref>& next = forwards ? ins->outputs() : ins->inputs();
    return ins != closed &&
           (next.empty() || std::ranges::any_of(next, [&](auto each) { return escapes(each, closed, forwards); }));
}

} // namespace

TEST_CASE("dominators agree with a search of all paths") {
    std::mt19937 random(1);
    for (int graph = 0; graph < 30; ++graph) {
        module m;
        std::vector values{m.add_parameter("x", {float_type, {1}})};
        const auto recent = [&] {
            return values[values.size() - 1 - (random() % std::min<std::size_t>(values.size(), 3))];
        };
        while (values.size() < 12)
            values.push_back(random() % 8 == 0   ? m.add_literal(shape{float_type, {1}}, std::vector{1.0F})
                             : random() % 2 == 0 ? m.add_instruction(make_op("neg"), recent())
                                                 : m.add_instruction(make_op("add"), {recent(), recent()}));
        const dominator_info before = compute_dominator(m);
        const dominator_info after = compute_post_dominator(m);
        int wrong = 0;
        for (instruction_ref a : values) {
            for (instruction_ref b : values) {
                wrong += before.strictly_dominate(a, b) != (a != b && !escapes(b, a, false)) ? 1 : 0;
                wrong += after.strictly_dominate(a, b) != (a != b && !escapes(b, a, true)) ? 1 : 0;
            }
        }
        CHECK(wrong == 0);
    }
}

TEST_CASE("migrating: compute_dominator, liveness") {
    const labelled g(R"(
    x = @param "x" : float[2]
    a = neg(x)
    body = @module { p = @param "p" : float[2]  q = exp(p)  r = abs(p)  @return(q, r) }
    two = group(a) [body]
    b = sin(x)
    q = get_tuple_elem{index=0}(two)
    r = get_tuple_elem{index=1}(two)
    c = add(b, q)
    @return(c, a))");
    CHECK(compute_dominator(g.m).strictly_dominate(g["a"], g["q"]));
    std::string ranges;
    for (const live_range& range : live_ranges(g.m))
        ranges += to_text(range.value->origin(), range.first, '-', range.last, ' ');
    CHECK(ranges == "x0-3 a1-7 b3-6 q2-6 r2-2 c6-7 ");

    std::string visits;
    liveness(g.m, [&](instruction_ref ins, const std::unordered_set<instruction_ref>& live) {
        std::vector<instruction_ref> others = g.m.instructions();
        std::erase_if(others, [&](instruction_ref each) { return !live.contains(each); });
        visits += ins->origin() + "(" + labelled::labels(others) + ") ";
    });
    CHECK(visits == "c(a) b(a q) q(x a) a(x) x() ");
}

TEST_CASE("what depends on literals alone is evaluated") {
    const labelled g(R"(
    x = @param "x" : float[n]
    k = @literal float[2] {0, 0}
    soft = softmax{axis=0}(k)
    sum = add(soft, soft)
    one = @literal float[] {1}
    wide = multibroadcast{out_lens=[n]}(one)
    y = add(x, wide)
    noise = entropy())");
    constant_evaluator constants;
    CHECK(constants.eval(g["sum"]).at<float>(1) == 1);
    CHECK(g["soft"]->eval().at<float>(0) == 0.5F);
    for (const char* label : {"x", "wide", "y", "noise"}) {
        CHECK_FALSE(constants.can_eval(g[label]));
        CHECK(g[label]->eval().empty());
    }
}

TEST_CASE("the ranges of sizes, their checks, and the bounds of positions are known") {
    const labelled g(R"(
    symbol n 1 64
    x = @param "x" : float[n]
    y = @param "y" : float[k]
    sum = add(x, y)
    again = mul(x, y)
    at = iota{length=n}()
    twice = add(at, at)
    @return(sum, again, twice))");
    const expr n = g["x"]->dims()[0];
    CHECK(size_ranges(g.m) == std::map<std::string, interval>{{"n", {1, 64}}, {"k", {0, expr::largest_size}}});
    const std::vector<size_check> checks = size_checks(g.m);
    REQUIRE(checks.size() == 1);
    CHECK(checks[0].condition == equal(n, g["y"]->dims()[0]));
    CHECK(checks[0].message.starts_with("node 'sum'"));
    const auto bounds = compute_value_bounds(g.m);
    CHECK((bounds.at(g["twice"]).low == 0 && bounds.at(g["twice"]).high == 2 * n - 2));
    CHECK_FALSE(bounds.contains(g["sum"]));
    CHECK(typical_value(expr::symbol("few", {1, 3}) * 2) == 6);
}

TEST_CASE("costs count the products' terms, and the bytes that are moved") {
    const labelled g(R"(
    x = @param "x" : half[n, 8]
    w = @param "w" : half[8, 4]
    b = @param "b" : half[4]
    product = dot(x, w)
    rows = multibroadcast{out_lens=[n, 4]}(b)
    y = add(product, rows)
    @return(y))");
    const expr n = g["x"]->dims()[0];
    CHECK(estimate_cost(g["product"]).flops == 64 * n);
    CHECK(estimate_cost(g["product"]).bytes == 24 * n + 64);
    CHECK(estimate_cost(g["rows"]).bytes == 0);
    CHECK(estimate_cost(g["y"]).bytes.evaluate({{"n", 10}}) == 168);
    CHECK(estimate_cost(g.m).flops == 68 * n);
    CHECK(estimate_fused_cost(g.m).bytes.evaluate({{"n", 10}}) == 160 + 64 + 8 + 80);

    const labelled image(R"(
    x = @param "x" : float[1, 3, 8, 8]
    w = @param "w" : float[5, 3, 3, 3]
    y = convolution(x, w))");
    CHECK(estimate_cost(image["y"]).flops == 2 * (5 * 6 * 6) * 27);
    const program fused = image.p.optimize(make_target("cpu"));
    CHECK(estimate_cost(*fused.get_main_module()).flops == estimate_cost(image.m).flops);

    const labelled control(R"(
    k = @param "k" : int64[]
    known = read_sizes{defines=[trips]}(k))");
    CHECK_THROWS_WITH(estimate_cost(control.m), doctest::Contains("depends on the data"));
}
