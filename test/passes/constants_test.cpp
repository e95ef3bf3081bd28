#include "passes/passes.hpp"
#include "test/passes/rewrite.hpp"

namespace {

using namespace ingot;
using namespace ingot::passes;
using namespace ingot::test;

} // namespace

TEST_CASE("constants fold, also through a broadcast that an elementwise op reads") {
    check_exact_rewrite({fold_constants{}}, R"(
        a = @literal int32[2, 2] {1, 2, 3, 4}  s = @literal int32[] {10}  b = multibroadcast{out_lens=[2, 2]}(s)
        c = mul(a, b)  y = transpose{permutation=[1, 0]}(c))",
                        "y = @literal int32[2, 2] {10, 30, 20, 40}");
}

TEST_CASE("folding never enlarges a constant, copies a shared weight, or crosses a dequantise") {
    check_unchanged({fold_constants{}}, "s = @literal float[] {1} y = multibroadcast{out_lens=[2]}(s)");
    check_unchanged({fold_constants{}}, "w = @literal int8[300] {1} y = convert{target_type=float_type}(w)");
    check_unchanged({fold_constants{}}, "w = @literal float[300] {1} y = pad{pads=[1, 1]}(w)");
    check_unchanged({fold_constants{}},
                    "w = @literal float[30, 9] {1} y = transpose{permutation=[1, 0]}(w) @return(w, y)");
    check_unchanged({fold_constants{}}, R"(x = @param "x" : float[n, 9]
        w = @literal float[30, 9] {1}  t = transpose{permutation=[1, 0]}(w)  y = dot(x, t))");
    check_unchanged({fold_constants{}}, R"(x = @param "x" : float[n] y = sizes{values=[n, 2]})");
}

TEST_CASE("a literal gather out of range names its node") {
    program p = parse_text(R"(a = @literal float[2] {1, 2} i = @literal int64[] {2} y = gather(a, i) from "pick")");
    CHECK_THROWS_WITH_AS(run_passes(p, {fold_constants{}}), doctest::Contains("'pick'"), error);
}

TEST_CASE("a literal of one value, or a count, becomes an expression") {
    check_exact_rewrite({shrink_literals{}}, "y = @literal half[2, 3] {0.5}",
                        "s = @literal half[] {0.5} y = multibroadcast{out_lens=[2, 3]}(s)");
    const std::string count = "{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, ";
    check_exact_rewrite({shrink_literals{}}, "y = @literal int64[1, 16] " + count + "15}",
                        "i = iota{length=16} y = reshape{dims=[1, 16]}(i)");
    check_unchanged({shrink_literals{}}, "y = @literal int64[16] " + count + "16}");
    check_unchanged({shrink_literals{}}, "y = @literal float[2] {0, -0.0}");
}

TEST_CASE("arithmetic on a widened vector is folded, but not on a matrix or on codes") {
    const auto is_folded = [](const std::string& literal) {
        program p =
            parse_text("c = @literal " + literal + " {3}  w = convert{target_type=float_type}(c)  y = mul(w, w)");
        run_passes(p, {passes::fold_constants{}});
        return p.get_main_module()->get_returns().at(0)->is_literal();
    };
    CHECK(is_folded("half[512]"));
    CHECK(is_folded("bf16[1, 512, 1]"));
    CHECK_FALSE(is_folded("half[32, 16]"));
    CHECK_FALSE(is_folded("half[100000]"));
    CHECK_FALSE(is_folded("int8[512]"));
}
