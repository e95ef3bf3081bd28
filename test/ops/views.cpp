#include "test/ops/harness.hpp"

#include <algorithm>

namespace ingot::test {
namespace {

operation slice(const expr& start, const expr& end, std::int64_t step = 1) {
    return make_op("slice", {{"axes", 0}, {"starts", start}, {"ends", end}, {"steps", step}});
}

shape of(const std::vector<expr>& dims) { return {float_type, dims}; }

} // namespace

TEST_CASE("reshape resolves 0 and -1, also among symbols") {
    const expr batch = expr::symbol("batch");
    const expr seq = expr::symbol("seq");
    const auto [result, checks] = infer(make_op("reshape", {{"dims", {0, seq, -1, 8}}}), {of({batch, seq, 32})});
    CHECK_EQ(result, of({batch, seq, 4, 8}));
    CHECK_EQ(checks, 0);
    CHECK_EQ(infer(make_op("reshape", {{"dims", {-1, 2}}}), {of({seq})}).second, 1);
    CHECK_EQ(infer(make_op("reshape", {{"dims", {0, 5}}, {"allowzero", true}}), {of({3, 0})}).first, of({0, 5}));
    check_refusal(make_op("reshape", {{"dims", {4, 2}}}), {of({6})}, "cannot reshape");
    check_refusal(make_op("reshape", {{"dims", {-1, -1}}}), {of({6})}, "negative");
    check_refusal(make_op("reshape", {{"dims", {6, 0}}}), {of({6})}, "does not have");
    check_refusal(make_op("reshape", {{"dims", {0, -1}}}), {of({0, 3})}, "any size");
}

TEST_CASE("slice counts from the end, clamps and steps backwards") {
    const argument x = counting({5});
    check_close(run(slice(1, -1), {x}), {1, 2, 3});
    check_close(run(slice(-99, 99, 2), {x}), {0, 2, 4});
    check_close(run(slice(highest, lowest, -2), {x}), {4, 2, 0});
    check_close(run(slice(lowest, lowest, -1), {x}), {0});
    check_close(run(slice(1, highest, highest), {x}), {1});
    check_close(run(slice(3, 0, lowest), {x}), {3});
    check_close(run(slice(3, 1), {x}), {});
    check_close(run(slice(-1, lowest, -1), {counting({0})}), {});
    check_refusal(slice(0, 1, 0), {of({5})}, "step");
    check_refusal(make_op("slice", {{"axes", {0, -1}}, {"starts", {0, 0}}, {"ends", {1, 1}}}), {of({5})}, "twice");
    check_refusal(make_op("slice", {{"axes", 0}, {"starts", 0}}), {of({5})}, "one value for each");
}

TEST_CASE("slices of symbolic sizes stay simple") {
    const expr past = expr::symbol("past");
    const expr seq = expr::symbol("seq", {0, 512});
    CHECK_EQ(infer(slice(0, highest), {of({past})}).first, of({past}));
    CHECK_EQ(infer(slice(lowest, highest), {of({past * past * seq})}).first, of({past * past * seq}));
    CHECK_EQ(infer(slice(-1, lowest, -1), {of({seq + 1})}).first, of({seq + 1}));
    CHECK_EQ(infer(slice(past, past + seq), {of({past + seq})}).first, of({seq}));
    CHECK_EQ(infer(slice(0, seq), {of({512})}).first, of({seq}));
    CHECK_EQ(infer(slice(0, past), {of({512})}).first, of({min(past, 512)}));
}

TEST_CASE("a slice of a symbolic size takes what Python's does at every size") {
    const expr n = expr::symbol("n");
    const tensor_index at{expr::symbol("i")};
    for (const expr& dim : {n, max(n - 1, 0), min(n, 4)}) {
        const std::vector<expr> bounds{lowest, -5, -2, -1, 0, 1, 3, highest, dim - 3, dim - 2, dim - 1, dim, dim + 1};
        for (const expr& start : bounds) {
            for (const expr& end : bounds) {
                const operation op = slice(start, end);
                const shape result = infer(op, {of({dim})}).first;
                const expr first = op.source_of({{of({dim})}, result, at, {}}).sources.at(0).index.at(0);
                for (std::int64_t size = 0; size < 8; ++size) {
                    const symbol_values values{{"n", size}, {"i", 0}};
                    const std::int64_t length = dim.evaluate(values);
                    const auto clamped = [&](const expr& bound) {
                        const std::int64_t x = bound.evaluate(values);
                        return std::clamp<std::int64_t>(x < 0 ? x + length : x, 0, length);
                    };
                    const std::int64_t count = std::max<std::int64_t>(clamped(end) - clamped(start), 0);
                    REQUIRE_EQ(result.dims()[0].evaluate(values), count);
                    REQUIRE((count == 0 || first.evaluate(values) == clamped(start)));
                }
            }
        }
    }
}

TEST_CASE("every slice's index map matches its evaluation") {
    for (const std::int64_t start : integers{lowest, -7, -2, 0, 3, 9})
        for (const std::int64_t end : integers{lowest, -2, 0, 4, highest})
            for (const std::int64_t step : {-2, -1, 1, 3})
                check_index_map(slice(start, end, step), {counting({5, 2})});
}

TEST_CASE("views move the elements that they should") {
    const argument x = counting({2, 3});
    check_close(run(make_op("transpose", {{"permutation", {1, 0}}}), {x}), {0, 3, 1, 4, 2, 5});
    check_close(run(make_op("multibroadcast", {{"out_lens", {2, 2, 2}}}), {counting({2, 1})}),
                {0, 0, 1, 1, 0, 0, 1, 1});
    check_close(run(make_op("pad", {{"pads", {0, -1, 0, 1}}, {"value", 9}}), {x}), {1, 2, 9, 4, 5, 9});
    check_close(run(make_op("pad", {{"pads", {1, 0}}, {"value", -inf}}), {ints({1}, {1}, int8_type)}), {-128, 1});
    check_close(run(make_op("concat", {{"axis", -1}}), {x, counting({2, 1})}), {0, 1, 2, 0, 3, 4, 5, 1});
    check_close(run(make_op("unfold", {{"lengths", 2}, {"stride", 2}, {"dilation", 3}}), {counting({7})}),
                {0, 3, 2, 5});
    check_close(run(make_op("gather", {{"axis", 1}}), {x, ints({2}, {-1, 0})}), {2, 0, 5, 3});
    check_close(run(make_op("gather_elements", {{"axis", 1}}), {x, ints({2, 1}, {2, -2})}), {2, 4});
    check_close(run(make_op("gathernd"), {x, ints({2, 2}, {1, 0, 0, -1})}), {3, 2});
    check_close(run(make_op("gathernd", {{"batch_dims", 1}}), {x, ints({2, 1}, {1, 0})}), {1, 3});
}

TEST_CASE("each view's index map matches its evaluation") {
    const argument x = counting({2, 3, 4});
    check_index_map(make_op("reshape", {{"dims", {0, -1, 2}}}), {x});
    check_index_map(make_op("reshape", {{"dims", {4, 1, 6}}}), {x});
    check_index_map(make_op("transpose", {{"permutation", {2, 0, 1}}}), {x});
    check_index_map(make_op("transpose", {{"permutation", {1, 0}}}), {noise({70, 3}, half_type)});
    check_index_map(make_op("multibroadcast", {{"out_lens", {2, 3, 4}}}), {counting({3, 1})});
    check_index_map(make_op("pad", {{"pads", {1, -1, 0, 0, 2, -1}}, {"value", -3}}), {x});
    check_index_map(make_op("pad", {{"pads", {-3, 4}}, {"value", 7}}), {counting({2})});
    check_index_map(make_op("concat", {{"axis", 1}}), {x, noise({2, 0, 4}), noise({2, 1, 4}), noise({2, 5, 4})});
    check_index_map(make_op("unfold", {{"lengths", {2, 3}}, {"stride", {2, 1}}, {"dilation", {1, 2}}}),
                    {counting({2, 5, 6})});
    check_index_map(make_op("gather", {{"axis", 1}}), {x, ints({2, 2}, {2, -3, 1, 1}, int32_type)});
    check_index_map(make_op("gather", {{"axis", -1}}), {x, ints({}, {3})});
    check_index_map(make_op("gather_elements", {{"axis", 2}}), {x, ints({1, 2, 2}, {3, 0, -1, 2})});
    check_index_map(make_op("gathernd"), {x, ints({3, 2}, {1, 2, 0, -1, 1, 0})}, 1);
    check_index_map(make_op("gathernd", {{"batch_dims", 1}}), {x, ints({2, 2, 1}, {2, 0, 1, -1})});
}

TEST_CASE("a symbolic size that broadcasts may be 1 at the call") {
    const expr n = expr::symbol("n");
    const std::vector<shape> inputs{of({n})};
    const operation op = make_op("multibroadcast", {{"out_lens", 4}});
    CHECK_EQ(infer(op, inputs).second, 1);
    const expr source = op.source_of({inputs, of({4}), {3}, {}}).sources.at(0).index.at(0);
    CHECK_EQ(source.evaluate({{"n", 1}}), 0);
    CHECK_EQ(source.evaluate({{"n", 4}}), 3);
}

TEST_CASE("views refuse what would read outside their inputs") {
    const shape x = of({2, 3});
    const shape indices{int64_type, {3, 3}};
    check_refusal(make_op("transpose", {{"permutation", {0, 0}}}), {x}, "not a permutation");
    check_refusal(make_op("multibroadcast", {{"out_lens", {4, 3}}}), {x}, "cannot broadcast");
    check_refusal(make_op("multibroadcast", {{"out_lens", 3}}), {x}, "fewer dimensions");
    check_refusal(make_op("pad", {{"pads", {1, 1}}}), {x}, "4 values");
    check_refusal(make_op("pad", {{"pads", {-3, 0, 0, 0}}}), {x}, "negative");
    check_refusal(make_op("concat"), {x, of({2, 4})}, "only along axis 0");
    check_refusal(make_op("unfold", {{"lengths", 4}, {"stride", 1}, {"dilation", 1}}), {x}, "does not fit");
    check_refusal(make_op("unfold", {{"lengths", 2}, {"stride", 0}, {"dilation", 1}}), {x}, "positive");
    check_refusal(make_op("gather"), {x, x}, "integer");
    check_refusal(make_op("gather"), {of({0}), indices}, "is empty");
    check_refusal(make_op("gather_elements", {{"axis", 1}}), {x, indices}, "may exceed");
    check_refusal(make_op("gathernd"), {x, indices}, "at most 2");
    check_refusal(make_op("gathernd", {{"batch_dims", -1}}), {x, indices}, "batch_dims");
    CHECK_THROWS_WITH(run(make_op("gather"), {counting({2}), ints({1}, {-3})}), doctest::Contains("index -3"));
    CHECK_THROWS_AS(run(make_op("gather"), {counting({2}), ints({1}, {-1}, uint64_type)}), error);
}

TEST_CASE("the other spellings of reshape and broadcast") {
    const shape x = of({2, 1, 3});
    CHECK_EQ(infer(make_op("squeeze"), {x}).first, of({2, 3}));
    CHECK_EQ(infer(make_op("unsqueeze", {{"axes", {-1, 0}}}), {x}).first, of({1, 2, 1, 3, 1}));
    CHECK_EQ(infer(make_op("flatten", {{"axis", 3}}), {x}).first, of({6, 1}));
    check_refusal(make_op("squeeze", {{"axes", 0}}), {x}, "must be 1");
    check_refusal(make_op("broadcast", {{"axis", 1}, {"out_lens", {2, 2, 3}}}), {x}, "does not fit");

    for (const operation& op : {make_op("identity"), make_op("contiguous"), make_op("squeeze"), make_op("flatten"),
                                make_op("squeeze", {{"axes", -2}}), make_op("unsqueeze", {{"axes", {3, 1}}}),
                                make_op("broadcast", {{"axis", 1}, {"out_lens", {2, 2, 4, 3, 2}}})})
        check_decomposition(op, {counting({2, 1, 3})});
}

} // namespace ingot::test
