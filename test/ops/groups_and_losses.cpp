#include "test/ops/harness.hpp"

namespace ingot::test {

TEST_CASE("group norm normalises by group, and scales by channel") {
    const operation op = make_op("group_norm", {{"num_groups", 2}, {"epsilon", 0.0}});
    check_close(run(op, {floats({1, 4}, {1, 3, 50, 10}), floats({4}, {1, 2, 3, 4}), floats({4}, {0, 0, 0, 9})}),
                {-1, 2, 3, 5});
    check_decomposition(op, {noise({3, 4, 5, 7}, half_type), noise({4}, half_type), noise({4}, half_type)});
    check_refusal(op, {{float_type, {1, 3, 5}}, {float_type, {3}}, {float_type, {3}}}, "equal groups");
    check_refusal(op, {{float_type, {1, 4, 5}}, {float_type, {2}}, {float_type, {4}}}, "each channel");
}

TEST_CASE("a loss skips ignored targets, and its mean is by weight") {
    const input_values inputs{counting({3, 2}), ints({3}, {1, -100, 0}), floats({2}, {1, 3})};
    const operation op = make_op("nll_loss", {{"ignore_index", {-100}}});
    check_close(run(op, inputs), {-7.0 / 4});
    check_close(run(op.with_attributes({{"reduction", "none"}}), inputs), {-3, 0, -4});
    check_close(run(make_op("cross_entropy"), {floats({1, 2}, {1000, 1000}), ints({1}, {1})}), {std::log(2)});
    for (const char* name : {"cross_entropy", "nll_loss"})
        for (const char* reduction : {"none", "sum", "mean"})
            check_decomposition(make_op(name, {{"reduction", reduction}, {"ignore_index", {-100}}}), inputs);

    const shape scores{float_type, {3, 2}};
    check_refusal(op, {scores, {int64_type, {2}}}, "without the classes");
    check_refusal(op.with_attributes({{"reduction", "max"}}), {scores, {int64_type, {3}}}, "'reduction'");
}

} // namespace ingot::test
