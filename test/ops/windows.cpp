#include "src/ops/shape_rules.hpp"
#include "test/ops/harness.hpp"

namespace ingot::test {

TEST_CASE("convolution slides its filters over the padded input") {
    const argument x = counting({1, 1, 3, 3});
    const argument filter = floats({1, 1, 2, 2}, {1, 0, 0, -2});
    check_close(run(make_op("convolution"), {x, filter}), {-8, -9, -11, -12});
    check_close(run(make_op("convolution", {{"padding", {1, 1, 0, 0}}, {"stride", {2, 2}}}), {x, filter}),
                {0, -4, -12, -12});
    check_close(run(make_op("convolution", {{"group", 2}}), {counting({1, 2, 2}), floats({2, 1, 2}, {1, 1, 1, 10})}),
                {1, 32});
}

TEST_CASE("convolution matches its decomposition") {
    for (const element_type type : {float_type, half_type}) {
        const auto check = [&](const attributes& options, const integers& input, const integers& weights) {
            check_decomposition(make_op("convolution", options), {noise(input, type), noise(weights, type)}, 1);
        };
        check({}, {2, 3, 7}, {4, 3, 3});
        check({{"padding", {1, 2}}, {"stride", {2, 1}}, {"dilation", {1, 2}}}, {2, 3, 6, 5}, {4, 3, 3, 2});
        check({{"padding", {0, 1, 2, 0}}, {"group", 2}}, {2, 4, 5, 5}, {6, 2, 2, 3});
        check({{"padding", {1, 1}}, {"group", 3}}, {2, 3, 4, 5}, {3, 1, 3, 3});
        check({{"stride", 2}, {"group", 3}}, {2, 3, 8}, {6, 1, 3});
        check({{"padding", {1, 0, 1}}}, {1, 2, 3, 4, 3}, {2, 2, 2, 2, 2});
        check({}, {0, 2, 3, 3}, {2, 2, 1, 1});
    }
}

TEST_CASE("convolution checks its attributes against its inputs") {
    const shape x{float_type, {1, 4, 5, 5}};
    const shape weights{float_type, {6, 4, 3, 3}};
    check_refusal(make_op("convolution", {{"group", 2}}), {x, weights}, "8 channels");
    check_refusal(make_op("convolution", {{"group", 4}}), {x, weights}, "divide the 6 filters");
    check_refusal(make_op("convolution", {{"dilation", {3, 1}}}), {x, weights}, "does not fit");
    check_refusal(make_op("convolution", {{"stride", 1}}), {x, weights}, "2 positive numbers");
    check_refusal(make_op("convolution", {{"padding", {1, 1, 1}}}), {x, weights}, "2 or 4 values");
    check_refusal(make_op("convolution", {{"padding", {-1, 0}}}), {x, weights}, "negative");
    check_refusal(make_op("convolution"), {x.with_dims({4, 5, 5}), weights}, "4 dimensions");
}

TEST_CASE("a transposed convolution adds a window for each element, and its padding crops or extends that") {
    const input_values inputs{floats({1, 1, 2}, {1, 10}), floats({1, 1, 3}, {1, 2, 3})};
    const operation op = make_op("transposed_convolution", {{"stride", 2}});
    check_close(run(op, inputs), {1, 2, 13, 20, 30});
    check_close(run(op.with_attributes({{"padding", 1}}), inputs), {2, 13, 20});
    check_close(run(op.with_attributes({{"padding", {2, -1}}}), inputs), {13, 20, 30, 0});
    check_close(run(op.with_attributes({{"stride", 1}, {"dilation", 2}}), inputs), {1, 10, 2, 20, 3, 30});
}

TEST_CASE("a transposed convolution matches its decomposition") {
    for (const element_type type : {float_type, half_type}) {
        const auto check = [&](const attributes& options, const integers& input, const integers& weights) {
            check_decomposition(make_op("transposed_convolution", options), {noise(input, type), noise(weights, type)});
        };
        check({}, {2, 3, 7}, {3, 4, 3});
        check({{"padding", {1, 2}}, {"stride", {2, 3}}, {"dilation", {3, 2}}}, {2, 3, 4, 5}, {3, 2, 3, 2});
        check({{"padding", {-1, 1, 2, -3}}, {"stride", {4, 2}}, {"group", 2}}, {1, 4, 3, 3}, {4, 3, 2, 3});
        check({{"stride", 2}, {"group", 3}}, {2, 3, 5}, {3, 1, 4});
        check({{"stride", {1, 2, 2}}}, {1, 2, 2, 3, 2}, {2, 2, 2, 2, 3});
        check({}, {0, 2, 3}, {2, 2, 1});
    }
}

TEST_CASE("a transposed convolution checks its attributes against its inputs") {
    const operation op = make_op("transposed_convolution");
    const shape x{float_type, {1, 4, 5, 5}};
    const shape weights{float_type, {4, 6, 3, 3}};
    check_refusal(op, {x, weights.with_dims({3, 6, 3, 3})}, "3 channels");
    check_refusal(op, {x, weights.with_dims({4, 6, 0, 3})}, "must not be empty");
    check_refusal(op, {x.with_dims({4, 5, 5}), weights}, "4 dimensions");
    check_refusal(op.with_attributes({{"group", 3}}), {x, weights}, "divide the 4 channels");
    check_refusal(op.with_attributes({{"stride", {1, 0}}}), {x, weights}, "2 positive numbers");
    check_refusal(op.with_attributes({{"padding", {1, 1, 1}}}), {x, weights}, "2 or 4 values");
    check_refusal(op.with_attributes({{"padding", {4, 0}}}), {x, weights}, "crops more");
}

TEST_CASE("the indices of a max pooling count within a channel, take the first of equals, and never lie in padding") {
    const operation op = make_op("max_pooling_indices", {{"lengths", 3}, {"stride", 2}, {"padding", 1}});
    check_close(run(op, {floats({1, 3, 4}, {0, 0, 7, 7, -inf, -inf, -inf, -inf, 5, 1, nan, 9})}), {0, 2, 0, 1, 0, 2});
    check_close(run(op.with_attributes({{"ceil_mode", true}}), {ints({1, 1, 4}, {-3, -2, -5, -4}, int8_type)}),
                {1, 1, 3});
    check_close(run(make_op("max_pooling_indices", {{"lengths", {2, 2}}, {"dilations", {1, 2}}}),
                    {floats({1, 1, 2, 4}, {1, 9, 2, 3, 4, 5, 6, 7})}),
                {6, 1});
    check_refusal(op, {shape{float_type, {3, 4}}}, "3 dimensions");
}

TEST_CASE("pooling counts padding only if told to, and never what lies beyond it") {
    const argument x = floats({1, 1, 4}, {2, 4, 6, 8});
    const auto pool = [&](const attributes& options) {
        return run(make_op("pooling", {{"lengths", 3}, {"stride", 2}, {"padding", 1}}).with_attributes(options), {x});
    };
    check_close(pool({}), {3, 6});
    check_close(pool({{"mode", "sum"}, {"ceil_mode", true}}), {6, 18, 8});
    check_close(pool({{"mode", "max"}, {"ceil_mode", true}}), {4, 8, 8});
    check_close(pool({{"count_include_pad", true}, {"ceil_mode", true}}), {2, 6, 4});
    // The third window starts in the padding.
    const attributes wide{{"stride", 3}, {"lengths", 2}, {"ceil_mode", true}, {"padding", {2, 2}}};
    const auto with = [&](const attributes& more) { return pool(op::join(wide, more)); };
    check_close(with({{"count_include_pad", 1}, {"start_inside", 1}}), {0, 5});
    check_close(with({{"count_include_pad", 1}}), {0, 5, 0});
    check_close(with({}), {0, 5, 0});
    const double least = -format_of(float_type).largest;
    check_close(with({{"mode", "max"}}), {least, 6, least});
    for (const char* mode : {"max", "average"})
        check_decomposition(make_op("pooling", wide).with_attributes({{"mode", mode}}), {x});
    check_refusal(make_op("pooling", {{"mode", "median"}, {"lengths", 2}}), {x.get_shape()}, "not average, max, sum");
    check_refusal(make_op("pooling", {{"mode", "max"}, {"lengths", 2}}), {shape{int64_type, {1, 1, 4}}}, "64-bit");
    check_refusal(make_op("pooling", {{"lengths", integers{}}}), {x.get_shape()}, "at least one dimension");
}

TEST_CASE("pooling takes a norm, a whole image, or the padding that keeps its size") {
    const argument x = floats({1, 1, 3}, {3, -4, 12});
    const auto pool = [&](const attributes& options) {
        return run(make_op("pooling", {{"lengths", 2}}).with_attributes(options), {x});
    };
    check_close(pool({{"mode", "lpnorm"}}), {5, std::sqrt(160)});
    check_close(pool({{"mode", "lpnorm"}, {"lp_order", 1}}), {7, 16});
    check_close(pool({{"mode", "lpnorm"}, {"dyn_global", 1}}), {13});
    check_close(pool({{"dyn_global", 1}}), {11.0 / 3});
    check_close(pool({{"mode", "max"}, {"padding_mode", "same_upper"}}), {3, 12, 12});
    check_close(pool({{"mode", "max"}, {"padding_mode", "same_lower"}}), {3, 3, 12});
    CHECK_THROWS_WITH(pool({{"padding_mode", "same"}}), doctest::Contains("same_lower"));
}

TEST_CASE("convolutions take MIGraphX's names and padding modes") {
    const input_values inputs{floats({1, 1, 3}, {1, 2, 3}), floats({1, 1, 2}, {1, 10})};
    check_close(run(make_op("convolution", {{"padding_mode", "same_upper"}}), inputs), {21, 32, 3});
    check_close(run(make_op("convolution", {{"padding_mode", "same_lower"}}), inputs), {10, 21, 32});
    CHECK_EQ(make_op("convolution", {{"padding_mode", "default"}}), make_op("convolution"));
    check_close(run(make_op("convolution_backwards", {{"stride", 2}}), inputs), {1, 10, 2, 20, 3, 30});
    check_close(run(make_op("im2col"), {counting({1, 2, 1, 3}), noise({5, 2, 1, 2})}), {0, 1, 3, 4, 1, 2, 4, 5});
    check_refusal(make_op("im2col"), {{float_type, {2, 2, 1, 3}}, {float_type, {5, 2, 1, 2}}}, "cannot reshape");
}

TEST_CASE("pooling matches its decomposition") {
    const operation plain = make_op("pooling", {{"lengths", {3, 2}}, {"stride", {2, 3}}});
    for (const operation& window : {plain, plain.with_attributes({{"padding", {1, 0, 2, 1}}, {"dilations", {1, 2}}})}) {
        for (const bool ceil_mode : {false, true}) {
            const operation op = window.with_attributes({{"ceil_mode", ceil_mode}});
            check_decomposition(op, {noise({2, 2, 6, 7})});
            check_decomposition(op.with_attributes({{"mode", "sum"}}), {noise({1, 2, 6, 7}, half_type)});
            check_decomposition(op.with_attributes({{"count_include_pad", true}}), {noise({1, 2, 6, 7}, half_type)});
            check_decomposition(op.with_attributes({{"mode", "max"}}), {noise({1, 2, 6, 7})});
            check_decomposition(op.with_attributes({{"mode", "max"}}), {noise({1, 2, 5, 6}, int8_type)});
        }
    }
}

} // namespace ingot::test
