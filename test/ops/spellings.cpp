// MIGraphX's ops and attributes that are formulas of ours.

#include "test/ops/harness.hpp"

namespace ingot::test {

TEST_CASE("elu, prelu, sqdiff and log2") {
    check_close(run(make_op("elu", {{"alpha", 2}}), {floats({3}, {3, 0, -1})}), {3, 0, 2 * std::expm1(-1)});
    check_close(run(make_op("prelu"), {floats({2}, {3, -4}), floats({2}, {5, 0.5})}), {3, -2});
    check_close(run(make_op("sqdiff"), {ints({2}, {1, 7}), ints({2}, {4, 5})}), {9, 4});
    check_close(run(make_op("log2"), {floats({4}, {0.125, 10, 0, -1})}), {-3, std::log2(10), -inf, nan});
    for (const element_type type : {half_type, float_type, double_type})
        for (const char* name : {"elu", "log2"})
            check_decomposition(make_op(name), {floats({7}, {8, 0.3, 1, 0, -2, inf, nan}, type)});
    check_refusal(make_op("prelu"), {{float_type, {2}}, {float_type, {3}}}, "must be the same");
}

TEST_CASE("a convert that clamps stops at the ends of the target's range") {
    const auto clamped = [](const argument& x, element_type to) {
        return run(make_op("convert", {{"target_type", to}, {"clamp", true}}), {x});
    };
    check_close(clamped(floats({5}, {1e5, -3e38, 2, -inf, nan}), half_type), {65504, -65504, 2, -inf, nan}, 0);
    check_close(clamped(ints({3}, {300, -200, 5}, int32_type), int8_type), {127, -128, 5}, 0);
    check_close(clamped(ints({2}, {300, -200}, int32_type), uint8_type), {255, 0}, 0);
    check_close(clamped(ints({2}, {70000, -70000}, int32_type), half_type), {65504, -65504}, 0);
    check_close(clamped(ints({2}, {-128, 127}, int8_type), int64_type), {-128, 127}, 0);
    check_close(clamped(floats({3}, {-2, 0, 0.5}), bool_type), {0, 0, 1}, 0);
    CHECK_EQ(clamped(ints({1}, {-1}, uint64_type), int64_type).integers()[0], highest);
    CHECK_EQ(clamped(ints({1}, {highest}), int32_type).integers()[0], 2147483647);
    CHECK_EQ(make_op("convert", {{"clamp", false}}), make_op("convert"));
}

TEST_CASE("comparisons may keep their type, and NaN may lose") {
    const input_values inputs{floats({4}, {1, 3, nan, 2}), floats({4}, {2, 2, 5, nan})};
    CHECK_EQ(run(make_op("less", {{"keep_type", 1}}), inputs), floats({4}, {1, 0, 0, 0}));
    check_close(run(make_op("max", {{"propagate_nan", 0}}), inputs), {2, 3, 5, 2});
    check_close(run(make_op("min", {{"propagate_nan", 0}}), inputs), {1, 2, 5, 2});
    check_close(run(make_op("relu", {{"propagate_nan", 0}}), {inputs[0]}), {1, 3, 0, 2});
    check_close(run(make_op("sign", {{"propagate_nan", 0}}), {inputs[0]}), {1, 1, 0, 1});
}

TEST_CASE("an elementwise op takes a scalar beside a list of one, and broadcasts nothing else") {
    CHECK_EQ(run(make_op("sub"), {floats({}, {5}), floats({1}, {2})}), floats({1}, {3}));
    CHECK_THROWS_AS(run(make_op("sub"), {floats({}, {5}), floats({2}, {2, 3})}), error);
    CHECK_THROWS_AS(run(make_op("concat"), {floats({}, {5}), floats({1}, {2})}), error);
}

TEST_CASE("views under MIGraphX's names") {
    const argument x = counting({2, 3});
    check_close(run(make_op("reverse", {{"axes", {-1, 0}}}), {x}), {5, 4, 3, 2, 1, 0});
    check_close(run(make_op("step", {{"axes", 1}, {"steps", 2}}), {x}), {0, 2, 3, 5});
    CHECK_EQ(run(make_op("scalar", {{"scalar_bcst_dims", {1, 2}}}), {floats({1}, {7})}), floats({1, 2}, {7, 7}));
    CHECK_EQ(run(make_op("layout", {{"permutation", {1, 0}}}), {x}), x);
    CHECK_EQ(run(make_op("identity"), {x, counting({5})}), x);
    CHECK_EQ(run(make_op("reshape_lazy", {{"dims", {3, -1}}}), {x}), counting({3, 2}));
    CHECK_EQ(run(make_op("unsqueeze", {{"axes", 1}, {"steps", 2}}), {counting({3, 8})}), counting({3, 2, 4}));
    check_close(run(make_op("broadcast", {{"axis", 0}}), {counting({2}), x}), {0, 0, 0, 1, 1, 1});
    CHECK_EQ(run(make_op("broadcast_for_dot"), {counting({1, 2}), noise({2, 2, 5})}), floats({2, 1, 2}, {0, 1, 0, 1}));
    const operation from_end = make_op("scan_slice", {{"axis", 1}, {"direction", 1}});
    CHECK_EQ(run(from_end, {x, ints({1}, {0})}), floats({2, 1}, {2, 5}));
    CHECK_THROWS_AS(run(from_end, {x, ints({1}, {-1})}), error);
    check_refusal(make_op("step", {{"axes", 1}, {"steps", 0}}), {x.get_shape()}, "positive");
    check_refusal(make_op("layout", {{"permutation", {0, 0}}}), {x.get_shape()}, "permutation");
    check_refusal(make_op("unsqueeze", {{"axes", 1}, {"steps", 2}}), {x.get_shape()}, "cannot reshape");
    CHECK_THROWS_WITH(make_op("as_shape"), doctest::Contains("use reshape"));
}

TEST_CASE("a pad may reflect, repeat the edge, or fill a range of sizes") {
    const auto padded = [](const char* mode) {
        return run(make_op("pad", {{"pads", {4, 1}}, {"mode", mode}}), {counting({3})});
    };
    check_close(padded("reflect"), {0, 1, 2, 1, 0, 1, 2, 1});
    check_close(padded("edge"), {0, 0, 0, 0, 0, 1, 2, 2});
    check_close(padded("constant"), {0, 0, 0, 0, 0, 1, 2, 0});
    CHECK_THROWS_WITH(padded("wrap"), doctest::Contains("reflect"));
    CHECK_EQ(infer(make_op("fixed_pad"), {{float_type, {expr::symbol("n", {1, 6}), 2}}}).first,
             shape{float_type, {6, 2}});
    check_refusal(make_op("fixed_pad"), {{float_type, {expr::symbol("n"), 2}}}, "upper bound");
}

TEST_CASE("tensors made from sizes and values") {
    CHECK_EQ(run(make_op("dimensions_of", {{"start", 1}, {"end", 3}}), {noise({2, 3, 4})}), ints({2}, {3, 4}));
    check_refusal(make_op("dimensions_of", {{"end", 3}}), {{float_type, {2}}}, "at most the rank");
    CHECK_EQ(run(make_op("allocate", {{"shape", to_value(shape{half_type, {2}})}}), {}),
             floats({2}, {0, 0}, half_type));
    CHECK_EQ(run(make_op("allocate", {{"buf_type", float_type}}), {ints({2}, {1, 2})}), floats({1, 2}, {0, 0}));
    check_close(run(make_op("fill"), {floats({1}, {4}), noise({3})}), {4, 4, 4});
    CHECK_EQ(run(make_op("broadcast_with_dims"), {counting({2}), ints({2}, {2, 1})}), floats({2, 2}, {0, 1, 0, 1}));
    CHECK_THROWS_AS(run(make_op("broadcast_with_dims"), {counting({2}), ints({1}, {3})}), error);

    const argument indices = ints({3}, {1, -1, 3});
    const argument values = floats({2}, {5, 9});
    check_close(run(make_op("onehot", {{"depth", 3}}), {indices, values}), {5, 9, 5, 5, 5, 9, 5, 5, 5});
    check_close(run(make_op("onehot", {{"axis", 0}}), {indices, ints({1}, {2}), values}), {5, 5, 5, 9, 9, 5});

    const auto range = [](double step, int most) {
        return run(make_op("dynamic_range", {{"max_output", most}}),
                   {floats({1}, {5}), floats({1}, {0}), floats({1}, {step})});
    };
    check_close(range(-2, 10), {5, 3, 1});
    check_close(range(-2, 2), {5, 3});
    check_close(range(2, 10), {});
    CHECK_THROWS_WITH(range(0, 10), doctest::Contains("must not be 0"));
}

TEST_CASE("reductions of truth, and local response normalisation") {
    const argument x = floats({3, 2}, {0, 0, 0, -3, 2, 0.5});
    CHECK_EQ(run(make_op("reduce_all", {{"axes", 1}}), {x}), floats({3, 1}, {0, 0, 1}));
    CHECK_EQ(run(make_op("reduce_any", {{"axes", 1}}), {x}), floats({3, 1}, {0, 1, 1}));
    const operation lrn = make_op("lrn", {{"alpha", 2}, {"beta", 1}, {"bias", 3}, {"size", 2}});
    check_close(run(lrn, {floats({1, 3, 1, 1}, {1, 2, 3})}), {1.0 / 8, 2.0 / 16, 3.0 / 12});
}

TEST_CASE("scatters that are named for their reduction") {
    const input_values inputs{floats({3}, {1, 2, 3}), ints({2}, {-1, 2}), floats({3}, {4, 5, 99})};
    for (const auto& [reduction, last] : {std::pair{"none", 5.0}, {"add", 12}, {"mul", 60}, {"max", 5}, {"min", 3}}) {
        check_close(run(make_op(to_text("scatter_", reduction)), inputs), {1, 2, last});
        check_close(
            run(make_op(to_text("scatternd_", reduction)), {inputs[0], ints({2, 1}, {2, 2}), floats({2}, {4, 5})}),
            {1, 2, last});
    }
    const input_values wild{inputs[0], ints({3}, {7, 0, -4}), inputs[2]};
    check_close(run(make_op("scatter_add", {{"skip_out_of_bounds", true}}), wild), {6, 2, 3});
    CHECK_THROWS_AS(run(make_op("scatter_add"), wild), error);
}

TEST_CASE("pairs of 4-bit codes saturate, and have the first in the low half") {
    const argument bytes = run(make_op("pack_int4", {{"axis", 0}}), {ints({2, 2}, {-1, 100, 2, -100}, int8_type)});
    CHECK_EQ(bytes, ints({1, 2}, {0x2f, 0x87 - 256}, int8_type));
    CHECK_EQ(run(make_op("unpack_int4", {{"axis", 0}}), {bytes}), ints({2, 2}, {-1, 7, 2, -8}, int8_type));
    check_close(run(make_op("pack_int4"), {ints({2}, {200, 1}, uint8_type)}), {0x1f});
    const argument codes = run(make_op("pack_fp4"), {floats({4}, {0.5, -100, 2.5, 1.4})});
    CHECK_EQ(codes, ints({2}, {0xf1, 0x34}, uint8_type));
    CHECK_EQ(run(make_op("unpack_fp4"), {codes}), floats({4}, {0.5, -6, 2, 1.5}, fp8e4m3fn_type));
    check_refusal(make_op("pack_fp4"), {{float_type, {3}}}, "even length");
    check_refusal(make_op("unpack_int4"), {{int32_type, {3}}}, "uint8 or int8");
}

} // namespace ingot::test
