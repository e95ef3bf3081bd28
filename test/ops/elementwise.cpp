#include "test/ops/harness.hpp"

namespace ingot::test {

TEST_CASE("integer arithmetic wraps, truncates, and takes division by zero as 0") {
    const input_values inputs{ints({5}, {7, -7, 7, 5, lowest}), ints({5}, {2, 2, -2, 0, -1})};
    CHECK_EQ(run(make_op("div"), inputs).integers(), integers{3, -3, -3, 0, lowest});
    CHECK_EQ(run(make_op("mod"), inputs).integers(), integers{1, 1, -1, 0, 0});
    CHECK_EQ(run(make_op("fmod"), inputs).integers(), integers{1, -1, 1, 0, 0});
    CHECK_EQ(run(make_op("add"), inputs).integers(), integers{9, -5, 5, 5, highest});
    CHECK_EQ(run(make_op("mul"), {ints({1}, {100}, int8_type), ints({1}, {3}, int8_type)}).integers(), integers{44});
    CHECK_EQ(run(make_op("abs"), {ints({2}, {-3, -128}, int8_type)}).integers(), integers{3, -128});
}

TEST_CASE("64-bit integers are exact, and uint64 is unsigned") {
    CHECK_EQ(run(make_op("sub"), {ints({1}, {highest}), ints({1}, {1})}).integers(), integers{highest - 1});
    const input_values inputs{ints({1}, {-2}, uint64_type), ints({1}, {2}, uint64_type)};
    CHECK_EQ(run(make_op("greater"), inputs).integers(), integers{1});
    CHECK_EQ(run(make_op("div"), inputs).integers(), integers{highest});
}

TEST_CASE("floats propagate NaN through min and max, and round halves to even") {
    const input_values inputs{floats({3}, {nan, 1, -5.5}), floats({3}, {1, nan, 2})};
    check_close(run(make_op("min"), inputs), {nan, nan, -5.5});
    check_close(run(make_op("max"), inputs), {nan, nan, 2});
    check_close(run(make_op("mod"), inputs), {nan, nan, 0.5});
    check_close(run(make_op("fmod"), inputs), {nan, nan, -1.5});
    check_close(run(make_op("less"), inputs), {0, 0, 1});
    check_close(run(make_op("nearbyint"), {floats({3}, {0.5, 1.5, -2.5})}), {0, 2, -2});
    check_close(run(make_op("rsqrt"), {floats({2}, {4, 0})}), {0.5, inf});
}

TEST_CASE("where keeps the bits of what it chooses") {
    const argument infinite =
        run(make_op("convert", {{"target_type", fp8e5m2_type}, {"saturate", false}}), {floats({2}, {inf, -inf})});
    check_close(run(make_op("where"), {ints({2}, {1, 0}, bool_type), infinite, floats({2}, {1, 2}, fp8e5m2_type)}),
                {inf, 2});
}

TEST_CASE("convert rounds once, saturates floats and wraps integers") {
    const auto to = [](element_type type, const argument& x) {
        return run(make_op("convert", {{"target_type", type}}), {x});
    };
    check_close(to(int8_type, floats({4}, {-1.9, 300, nan, -inf})), {-1, 127, 0, -128});
    check_close(to(int8_type, ints({2}, {300, -129})), {44, 127});
    check_close(to(bool_type, ints({2}, {256, 0})), {1, 0});
    check_close(to(fp8e4m3fn_type, floats({2}, {500, 17})), {448, 16});
    check_close(to(float_type, ints({1}, {(1LL << 60) + (1LL << 36) + 1})), {0x1p60 + 0x1p37}, 0);
}

TEST_CASE("elementwise ops check types and dimensions") {
    const shape f{float_type, {2, 3}};
    CHECK_EQ(infer(make_op("less"), {f, f}).first, f.with_type(bool_type));
    check_refusal(make_op("add"), {f, f.with_type(half_type)}, "must have one type");
    check_refusal(make_op("exp"), {f.with_type(int32_type)}, "floating-point");
    check_refusal(make_op("where"), {f, f, f}, "bool");
    check_refusal(make_op("neg"), {shape{std::vector{f, f}}}, "get_tuple_elem");
    CHECK_THROWS_AS(infer(make_op("add"), {f, f.with_dims({2, 4})}), error);
    CHECK_THROWS_AS(infer(make_op("add"), {f}), error);
    CHECK_EQ(infer(make_op("add"), {f, f.with_dims({2, expr::symbol("n")})}).second, 1);
}

TEST_CASE("activations have their textbook values") {
    const argument x = floats({4}, {-1, 0, 2, nan});
    check_close(run(make_op("relu"), {x}), {0, 0, 2, nan});
    check_close(run(make_op("sign"), {x}), {-1, 0, 1, nan});
    check_close(run(make_op("leaky_relu", {{"alpha", 0.25}}), {x}), {-0.25, 0, 2, nan});
    check_close(run(make_op("sigmoid"), {x}), {0.26894142, 0.5, 0.88079708, nan});
    check_close(run(make_op("gelu"), {x}), {-0.15865525, 0, 1.95449974, nan});
    check_close(run(make_op("gelu", {{"approximate", true}}), {x}), {-0.15880801, 0, 1.95459769, nan});
    check_close(run(make_op("clip"), {x, floats({4}, {0, 3, 0, 0}), floats({4}, {1, 2, 1, 1})}), {0, 2, 1, nan});
}

TEST_CASE("activations match their decompositions") {
    for (const element_type type : {float_type, half_type, bf16_type, double_type, fp8e4m3fn_type}) {
        const argument x = floats({2, 5}, {-200, -3, -0.3, 0, 0.7, 4, 200, inf, -inf, nan}, type);
        for (const char* name : {"relu", "sign", "leaky_relu", "sigmoid", "recip", "gelu", "isinf"})
            check_decomposition(make_op(name), {x});
        check_decomposition(make_op("gelu", {{"approximate", true}}), {x});
        check_decomposition(make_op("clip"), {x, noise({2, 5}, type), noise({2, 5}, type)});
    }
    for (const element_type type : {int32_type, uint8_type}) {
        check_decomposition(make_op("relu"), {noise({9}, type)});
        check_decomposition(make_op("sign"), {noise({9}, type)});
        check_decomposition(make_op("clip"), {noise({9}, type), noise({9}, type), noise({9}, type)});
    }
}

TEST_CASE("the elementary functions match C's over their whole range") {
    for (const element_type type : {float_type, half_type, bf16_type, double_type}) {
        const argument x =
            floats({15}, {-1e20, -80, -3, -1, -0.3, 0, 1e-6, 0.7, 1, 1.5, 40, 1e20, inf, -inf, nan}, type);
        for (const char* name :
             {"acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh", "expm1", "log1p", "sinh", "tan"})
            check_decomposition(make_op(name), {x});
    }
    check_close(run(make_op("atan"), {floats({2}, {1, -inf})}), {0.78539816, -1.57079633});
    check_refusal(make_op("asin"), {shape{int32_type, {2}}}, "floating-point");
}

TEST_CASE("shifts keep the sign, and lose every bit beyond the width") {
    const argument x = floats({6}, {5, -5, -128, 77, -1, 3}, int8_type);
    const argument amounts = floats({6}, {1, 1, 7, 8, 100, -1}, int8_type);
    check_close(run(make_op("shift_left"), {x, amounts}), {10, -10, 0, 0, 0, 0});
    check_close(run(make_op("shift_right"), {x, amounts}), {2, -3, -1, 0, -1, 0});
    for (const element_type type : {int8_type, uint8_type, int32_type, int64_type, uint64_type})
        for (const char* name : {"shift_left", "shift_right"})
            check_decomposition(make_op(name), {floats({6}, {5, -5, -inf, inf, -1, 3}, type),
                                                floats({6}, {1, 31, 7, 63, 64, -1}, type)});
    check_refusal(make_op("shift_left"), {shape{float_type, {2}}, shape{float_type, {2}}}, "integer");
}

} // namespace ingot::test
