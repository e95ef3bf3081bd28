#include <ingot/generate.hpp>
#include <ingot/text.hpp>
#include <ingot/verify.hpp>

#include <doctest/doctest.h>

#include <algorithm>

namespace ingot {
namespace {

interval range_of(const argument& values) {
    const auto [low, high] = std::ranges::minmax(values.integers());
    return {low, high};
}

TEST_CASE("inputs: indices cover their table and stay in it, and masks are ones") {
    const program p = parse_text(R"(
        ids = @param "ids" : int32[500]
        mask = @param "Attention_Mask" : int64[500]
        start = @param "start" : int64[50]
        large = @param "large" : float[30, 2]
        small = @param "small" : float[20, 2]
        wide = convert{target_type=int64_type}(ids)
        grid = reshape{dims=[5, 100]}(wide)
        a = gather(large, ids)
        b = gather(small, grid)
        steps = @literal int64[50] {19}
        positions = add(start, steps)
        c = gather(small, positions)
        @return(a, b, c))");
    const parameter_map inputs = generate_inputs(p).values;
    CHECK(range_of(inputs.at("ids")) == interval{0, 19});
    CHECK(range_of(inputs.at("Attention_Mask")) == interval{1, 1});
    CHECK_NOTHROW(p.compile(make_target("ref")).eval(inputs));
    CHECK(generate_inputs(p).values == inputs);
    CHECK(generate_inputs(p, {.seed = 1}).values.at("large") != inputs.at("large"));
    CHECK(range_of(generate_inputs(p, {.fill = {{"ids", 0}}}).values.at("ids")) == interval{0, 0});
    CHECK_THROWS_WITH(generate_inputs(p, {.fill = {{"id", 0}}}), doctest::Contains("no input named 'id'"));
}

TEST_CASE("inputs: sizes get defaults that agree with each other and with the given inputs") {
    const program p = parse_text(R"(
        symbol fresh 1 8
        old = @param "old" : float[batch, past]
        new = @param "new" : float[batch, fresh]
        bias = @param "bias" : float[batch, total]
        all = concat{axis=1}(old, new)
        y = add(all, bias))");
    CHECK(generate_inputs(p).chosen_sizes == symbol_values{{"batch", 1}, {"past", 32}, {"fresh", 8}, {"total", 40}});
    const generated_inputs fitted = generate_inputs(p, {{{"bias", generate_argument({float_type, {3, 100}})}}});
    CHECK(fitted.chosen_sizes == symbol_values{{"past", 92}, {"fresh", 8}});
    CHECK(fitted.values.at("old").get_shape() == shape{float_type, {3, 92}});
}

TEST_CASE("inputs: an error says which sizes to give where none fit") {
    const program p = parse_text(R"(x = @param "x" : float[n] y = @param "y" : float[100000] z = add(x, y))");
    CHECK_THROWS_WITH(generate_inputs(p), doctest::Contains("give the sizes of [n]"));
}

} // namespace
} // namespace ingot
