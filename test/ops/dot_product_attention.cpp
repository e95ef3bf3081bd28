#include "test/ops/harness.hpp"

namespace ingot::test {
namespace {

/// One query, whose products with the three keys are the logarithms of 1, 3 and 4.
argument attend(const attributes& options, const input_values& extras = {}, const reals& values = {8, 16, 32}) {
    input_values inputs{floats({1, 1, 1, 1}, {1}), floats({1, 1, 3, 1}, {0, std::log(3.0), std::log(4.0)}),
                        floats({1, 1, 3, 1}, values)};
    inputs.insert(inputs.end(), extras.begin(), extras.end());
    return run(make_op("dot_product_attention", options), inputs);
}

argument mask(const integers& values) { return ints({1, 1, 1, 3}, values, bool_type); }

} // namespace

TEST_CASE("attention weighs the values by the softmax of the scaled products") {
    check_close(attend({}), {23});
    check_close(attend({{"softmax_in_double", true}}), {23});
    for (const bool early : {false, true}) {
        check_close(attend({{"scale", 2}, {"scale_queries", early}}), {664.0 / 26});
        check_close(attend({{"extras", "scale"}, {"scale_queries", early}}, {floats({}, {2})}), {664.0 / 26});
    }
    // The cap comes after the scale, and makes the scores 0, log 2 and log 2.
    check_close(attend({{"scale", 100}, {"softcap", std::log(2.0)}}), {104.0 / 5});
    check_close(attend({{"extras", "sink"}}, {floats({}, {std::log(8.0)})}), {11.5});
}

TEST_CASE("attention applies biases and masks in their order") {
    check_close(attend({{"extras", "bias"}}, {floats({3}, {std::log(3.0), 0, 0})}), {20});
    check_close(attend({{"extras", "visible"}}, {mask({1, 1, 0})}), {14});
    check_close(attend({{"extras", {"bias", "hidden"}}}, {floats({3}, {0, 0, nan}), mask({0, 0, 1})}), {14});
    check_close(attend({{"extras", {"hidden", "bias"}}}, {mask({0, 0, 1}), floats({3}, {0, 0, nan})}), {nan});
}

TEST_CASE("attention gives zeros for a query that sees no key, and ignores what unused rows hold") {
    check_close(attend({{"extras", "hidden"}}, {mask({1, 1, 1})}), {0});
    check_close(attend({{"extras", "hidden"}, {"zero_hidden", false}}, {mask({1, 1, 1})}), {nan});
    check_close(attend({{"extras", "unused"}}, {mask({0, 0, 1})}, {8, 16, nan}), {14});
}

TEST_CASE("neighbouring query heads share their keys and values, and the head size gives the scale") {
    const double t = std::log(3.0);
    const input_values inputs{floats({1, 4, 1, 4}, {0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0}),
                              floats({1, 2, 2, 4}, {0, 0, 0, 0, t, 0, 0, 0, t, 0, 0, 0, 0, 0, 0, 0}),
                              floats({1, 2, 2, 1}, {0, 4, 40, 80})};
    check_close(run(make_op("dot_product_attention"), inputs), {2, 3, 60, 50});
}

TEST_CASE("attention checks its operands and extras") {
    const operation op = make_op("dot_product_attention");
    const shape q{half_type, {2, 4, 3, 8}};
    const shape k{half_type, {2, 2, 5, 8}};
    CHECK_EQ(infer(op, {q, k, shape{float_type, {2, 2, 5, 6}}}).first, shape{float_type, {2, 4, 3, 6}});
    check_refusal(op, {q, k.with_dims({2, 3, 5, 8}), k}, "multiple of the 3");
    check_refusal(op, {q, k, k.with_dims({2, 0, 5, 8})}, "multiple of the 0");
    check_refusal(op, {q, k.with_dims({1, 2, 5, 8}), k}, "same batch");
    check_refusal(op, {q, k.with_dims({2, 2, 5, 7}), k}, "same head size");
    check_refusal(op, {q, k, k.with_dims({2, 2, 4, 8})}, "same tokens");
    const auto with = [&](const value& extras) { return op.with_attributes({{"extras", extras}}); };
    const shape scalar{half_type};
    check_refusal(with("mask"), {q, k, k, scalar}, "is not bias");
    check_refusal(with("hidden"), {q, k, k, scalar}, "the type bool");
    check_refusal(with("bias"), {q, k, k, scalar.with_dims({3, 4})}, "cannot broadcast");
    check_refusal(with("unused"), {q, k, k, shape{bool_type, {2, 1, 3, 5}}}, "cannot broadcast");
    check_refusal(with({"sink", "sink"}), {q, k, k, scalar, scalar}, "only one");
}

} // namespace ingot::test
