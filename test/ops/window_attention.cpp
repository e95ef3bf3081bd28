#include "test/ops/harness.hpp"

namespace ingot::test {

TEST_CASE("windows are cut row by row, and padded with zeros") {
    const argument windows = run(make_op("win_part", {{"window", 2}}), {counting({1, 3, 3, 1})});
    check_close(windows, {0, 1, 3, 4, 2, 0, 5, 0, 6, 7, 0, 0, 8, 0, 0, 0});
    const operation unpart = make_op("win_unpart", {{"window", 2}, {"height", 3}, {"width", 3}});
    check_close(run(unpart, {windows}), counting({9}).reals());
    check_decomposition(make_op("win_part", {{"window", 3}}), {noise({2, 7, 6, 5}, half_type)});
    check_decomposition(unpart, {noise({8, 2, 2, 3})});

    check_refusal(make_op("win_part", {{"window", 0}}), {{float_type, {1, 2, 2, 1}}}, "positive");
    check_refusal(unpart, {{float_type, {6, 2, 2, 1}}}, "4 windows for each image");
    check_refusal(unpart, {{float_type, {4, 2, 3, 1}}}, "windows of 2 by 2");
}

TEST_CASE("get_rel_pos reads the row of each distance, from a resized table if need be") {
    const operation square = make_op("get_rel_pos", {{"q_size", 2}, {"k_size", 2}});
    const operation wide = make_op("get_rel_pos", {{"q_size", 2}, {"k_size", 4}});
    check_close(run(square, {counting({3, 1})}), {1, 0, 2, 1});
    check_close(run(square, {counting({6, 1})}), {2.5, 0.5, 4.5, 2.5});
    check_close(run(wide, {counting({7, 1})}), {3, 2, 1, 0, 5, 4, 3, 2});
    for (const operation& op : {square, wide})
        for (const std::int64_t length : {1, 3, 7, 12})
            check_decomposition(op, {noise({length, 5}, bf16_type)});
    check_decomposition(square, {floats({3, 1}, {1, inf, 2})});
    check_refusal(square, {{float_type, {0, 4}}}, "must have a row");
}

TEST_CASE("add_rel_pos adds the terms of a key's row and column") {
    const operation op = make_op("add_rel_pos");
    check_close(run(op, {counting({1, 1, 6}), floats({1, 1, 1, 2}, {10, 20}), floats({1, 1, 1, 3}, {100, 200, 300})}),
                {110, 211, 312, 123, 224, 325});
    check_decomposition(op, {noise({2, 12, 35}), noise({2, 3, 4, 5}), noise({2, 3, 4, 7})});
    check_refusal(op, {{float_type, {2, 12, 30}}, {float_type, {2, 3, 4, 5}}, {float_type, {2, 3, 4, 7}}}, "scores");
}

} // namespace ingot::test
