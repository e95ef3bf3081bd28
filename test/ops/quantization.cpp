#include "test/ops/harness.hpp"

namespace ingot::test {

TEST_CASE("quantisation rounds to even, adds the zero point and saturates") {
    const argument x = floats({5}, {1, 3, -5, 600, -600});
    const argument two = floats({}, {2});
    check_close(run(make_op("quantizelinear"), {x, two}), {0, 2, 0, 255, 0});
    check_close(run(make_op("quantizelinear"), {x, two, ints({}, {1}, int8_type)}), {1, 3, -1, 127, -128});
    const operation to_fp8 = make_op("quantizelinear", {{"out_type", fp8e4m3fnuz_type}});
    check_close(run(to_fp8, {x, two}), {0.5, 1.5, -2.5, 240, -240});
    check_close(run(to_fp8.with_attributes({{"saturate", false}}), {x, two}), {0.5, 1.5, -2.5, nan, nan});
}

TEST_CASE("each block has its own scale, and the last may be short") {
    const argument x = floats({2, 3}, {127, -254, 0, 1, 2, 0});
    const auto scales = [&](const integers& block) {
        return run(make_op("quantization_scale", {{"out_type", int8_type}, {"block", block}}), {x});
    };
    const double smallest = std::numeric_limits<float>::min();
    check_close(scales({}), {2}, 0);
    check_close(scales({2, 2}), {2, smallest}, 0);
    check_close(scales({0, 1}), {1, 2, smallest}, 0);
    check_close(run(make_op("dequantizelinear", {{"block", {2}}}),
                    {ints({3}, {1, 2, 3}, uint8_type), floats({2}, {10, 100}), ints({2}, {0, 5}, uint8_type)}),
                {10, 20, -200});
}

TEST_CASE("quantisation matches its decomposition") {
    for (const integers& block : {integers{}, integers{0}, integers{4}, integers{1}, integers{2, 0, 3}}) {
        const argument x = noise({5, 6, 8}, half_type);
        const operation find_scale = make_op("quantization_scale", {{"out_type", int8_type}, {"block", block}});
        check_decomposition(find_scale, {x});
        const argument scale = run(find_scale, {x});
        const argument zero = generate_argument(scale.get_shape().with_type(int8_type), 1);
        const operation quantize = make_op("quantizelinear", {{"block", block}});
        check_decomposition(quantize, {x, scale, zero}, 1);
        check_decomposition(make_op("dequantizelinear", {{"block", block}}),
                            {run(quantize, {x, scale, zero}), scale, zero});
    }
}

TEST_CASE("a scaled product scales each 128 terms by their row's and their columns' scales") {
    const auto ones = [](std::size_t rows, std::size_t columns) {
        return argument::from_reals({fp8e4m3fn_type, {rows, columns}}, std::vector<double>(rows * columns, 1));
    };
    const operation product = make_op("scaled_dot", {{"column_block", 2}});
    check_close(run(product, {ones(1, 130), ones(130, 3), floats({1, 2}, {1, 10}), floats({2, 2}, {1, 2, 3, 4})}),
                {188, 188, 336});

    const shape left{fp8e4m3fn_type, {1, 130}};
    const shape right{fp8e4m3fn_type, {130, 3}};
    const shape row{float_type, {1, 2}};
    const shape grid{float_type, {2, 2}};
    check_refusal(product, {left, right, grid, grid}, "input 2");
    check_refusal(product, {left, right, row, row}, "input 3");
    check_refusal(product, {left, left, row, grid}, "input 1");
    check_refusal(product, {left, right, row.with_type(double_type), grid}, "32 bits");
    check_refusal(product, {left.with_type(int8_type), right.with_type(int8_type), row, grid}, "FP8");
    check_refusal(make_op("scaled_dot", {{"column_block", 0}}), {left, right, row, grid}, "column_block");
}

TEST_CASE("quantisation refuses what does not fit") {
    const shape x{float_type, {4, 10}};
    const shape scalar{float_type};
    check_refusal(make_op("quantizelinear", {{"block", {4}}}), {x, {float_type, {4, 2}}}, "cannot broadcast");
    check_refusal(make_op("quantizelinear", {{"block", {1, 1, 1}}}), {x, scalar}, "'block'");
    check_refusal(make_op("quantizelinear", {{"out_type", half_type}}), {x, scalar}, "cannot quantise");
    check_refusal(make_op("quantizelinear", {{"out_type", int16_type}}), {x, scalar, shape{int8_type}}, "zero point");
    check_refusal(make_op("dequantizelinear"), {x, scalar}, "cannot dequantise");
    check_refusal(make_op("quantization_scale", {{"out_type", uint8_type}}), {x}, "'out_type'");
    check_refusal(make_op("quantization_scale", {{"block", {-1}}}), {x}, "'block'");
}

} // namespace ingot::test
