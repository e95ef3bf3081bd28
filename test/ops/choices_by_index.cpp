#include "test/ops/harness.hpp"

namespace ingot::test {

TEST_CASE("scatter_mean averages each element's updates, with or without its old value") {
    const input_values inputs{floats({3}, {3, 5, 7}), ints({3}, {0, 0, -1}), floats({3}, {1, 8, 2})};
    check_close(run(make_op("scatter_mean", {{"axis", 0}}), inputs), {4, 5, 4.5});
    check_close(run(make_op("scatter_mean", {{"axis", 0}, {"include_self", false}}), inputs), {4.5, 5, 2});
    check_close(run(make_op("scatter_mean"), {counting({2, 2}), ints({1, 1}, {1}), floats({1, 2}, {4, 9})}),
                {0, 1, 3, 6});
    const shape x{float_type, {3, 3}};
    check_refusal(make_op("scatter_mean", {{"axis", {0, 1}}}), {x, x.with_type(int64_type), x}, "one number or none");
}

TEST_CASE("the mean of scattered integers rounds down, and that of halves does not overflow") {
    const operation op = make_op("scatter_mean", {{"axis", 0}});
    const argument places = ints({3}, {0, 0, 1});
    check_close(run(op, {ints({2}, {-127, 2}, int8_type), places, ints({3}, {0, 0, 5}, int8_type)}), {-43, 3});
    check_close(run(op, {floats({2}, {6e4, 0}, half_type), places, floats({3}, {6e4, 6e4, 1}, half_type)}), {6e4, 0.5});
}

TEST_CASE("grouped_dot multiplies each row by the matrices that it chose") {
    const input_values inputs{floats({2, 2}, {1, 10, 2, 0}, half_type),
                              floats({2, 2, 2}, {0, 1, 2, 3, 4, 5, 6, 7}, half_type), ints({2, 2}, {1, 0, 0, 0})};
    const argument result = run(make_op("grouped_dot"), inputs);
    CHECK_EQ(result.get_shape(), shape{float_type, {2, 2, 2}});
    check_close(result, {64, 75, 20, 31, 0, 2, 0, 2});
    check_close(run(make_op("grouped_dot", {{"transposed", true}}), inputs), {54, 76, 10, 32, 0, 4, 0, 4});
    CHECK_THROWS_WITH(run(make_op("grouped_dot"), {inputs[0], inputs[1], ints({2, 1}, {0, 2})}),
                      doctest::Contains("out of range"));

    const shape rows{float_type, {5, 3}};
    check_refusal(make_op("grouped_dot"), {rows, rows.with_dims({2, 4, 3}), shape{int64_type, {5, 1}}}, "do not fit");
    check_refusal(make_op("grouped_dot"), {rows, rows.with_dims({2, 3, 4}), shape{int64_type, {4, 1}}}, "each row");
}

} // namespace ingot::test
