#include "test/ops/harness.hpp"

namespace ingot::test {
namespace {

argument lengths(const integers& values) { return ints({std::ssize(values), 1}, values, int32_type); }

/// The input's shape with a symbol for the number of tokens, which may then turn out to be 1.
std::vector<shape> with_symbolic_tokens(const input_values& inputs) {
    std::vector<shape> shapes;
    for (const argument& input : inputs)
        shapes.push_back(input.get_shape());
    std::vector<expr> dims = shapes[0].dims();
    dims[2] = expr::symbol("tokens");
    shapes[0] = shapes[0].with_dims(dims);
    return shapes;
}

} // namespace

TEST_CASE("rotary embedding turns the query and key heads by the row of the position") {
    // Row 1 of the tables is a quarter turn of both pairs; row 0 is no turn.
    const argument cos = floats({2, 2}, {1, 1, 0, 0});
    const argument sin = floats({2, 2}, {0, 0, 1, 1});
    const argument qkv = counting({1, 3, 1, 5});
    check_close(run(make_op("gqa_rotary_embedding"), {qkv, lengths({1}), cos, sin}),
                {-2, -3, 0, 1, 4, -7, -8, 5, 6, 9, 10, 11, 12, 13, 14});
    check_close(run(make_op("gqa_rotary_embedding", {{"interleaved", true}}), {qkv, lengths({1}), cos, sin}),
                {-1, 0, -3, 2, 4, -6, 5, -8, 7, 9, 10, 11, 12, 13, 14});
    CHECK_THROWS_WITH(run(make_op("gqa_rotary_embedding"), {qkv, lengths({2}), cos, sin}),
                      doctest::Contains("out of range"));
}

TEST_CASE("rotary embedding matches its decomposition") {
    for (const bool interleaved : {false, true}) {
        const operation op = make_op("gqa_rotary_embedding", {{"num_heads", 2}, {"interleaved", interleaved}});
        for (const std::int64_t tokens : {1, 5}) {
            for (const std::int64_t pairs : {3, 4}) {
                const input_values inputs{noise({2, 4, tokens, 8}, half_type), lengths({tokens == 1 ? 6 : 99, 2}),
                                          noise({7, pairs}, half_type), noise({7, pairs}, half_type)};
                check_decomposition(op, inputs);
                check_decomposition(op, with_symbolic_tokens(inputs), inputs);
            }
        }
        check_decomposition(make_op("rotary_embedding", {{"interleaved", interleaved}}),
                            {noise({2, 3, 5}), noise({3, 2}), noise({3, 2})});
    }
}

TEST_CASE("concat_past_present writes a token at its length, and a prompt at the start") {
    const operation op = make_op("concat_past_present");
    const argument past = counting({2, 1, 3, 1});
    check_close(run(op, {floats({2, 1, 1, 1}, {-1, -2}), lengths({2, 0}), past}), {0, 1, -1, -2, 4, 5});
    check_close(run(op, {floats({2, 1, 2, 1}, {-1, -2, -3, -4}), lengths({2, 0}), past}), {-1, -2, 2, -3, -4, 5});
    CHECK_THROWS_WITH(run(op, {noise({2, 1, 1, 1}), lengths({0, 3}), past}), doctest::Contains("out of range"));
}

TEST_CASE("concat_past_present matches its decomposition") {
    const operation op = make_op("concat_past_present", {{"kv_num_heads", 3}});
    for (const std::int64_t tokens : {0, 1, 4, 6}) {
        const input_values inputs{noise({2, 3, tokens, 5}), ints({2}, {tokens == 1 ? 5 : 99, 2}, int32_type),
                                  noise({2, 3, 6, 5})};
        check_decomposition(op, inputs);
        check_decomposition(op, with_symbolic_tokens(inputs), inputs);
    }
}

TEST_CASE("the attention ops check heads, lengths and rows") {
    const shape x{half_type, {2, 3, 4, 8}};
    const shape one_each{int32_type, {2}};
    const shape table{half_type, {4, 4}};
    const operation rotary = make_op("gqa_rotary_embedding");
    check_refusal(rotary.with_attributes({{"num_heads", 2}}), {x, one_each, table, table}, "4 heads");
    check_refusal(rotary, {x, one_each.with_dims({3}), table, table}, "one for each batch");
    check_refusal(rotary, {x, one_each, table.with_dims({3, 4}), table.with_dims({3, 4})}, "3 rows");
    check_refusal(rotary, {x, one_each, table.with_dims({4, 5}), table.with_dims({4, 5})}, "more angles");
    const operation append = make_op("concat_past_present", {{"kv_num_heads", 3}});
    check_refusal(append, {x, one_each, x.with_dims({2, 3, 3, 8})}, "3 rows");
    check_refusal(append, {x, one_each, x.with_dims({2, 3, 9, 4})}, "only along axis 2");
}

} // namespace ingot::test
