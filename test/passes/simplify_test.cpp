#include "passes/passes.hpp"
#include "passes/simplify/decide_conditions.hpp"
#include "test/passes/rewrite.hpp"

#include <ingot/rewrite/dead_code_elimination.hpp>

namespace {

using namespace ingot;
using namespace ingot::passes;
using namespace ingot::test;

/// `x` of [n, 4], then `rest`.
std::string with_x(const std::string& type, const std::string& rest) {
    return "x = @param \"x\" : " + type + "[n, 4] " + rest;
}

/// `x` of [n, 4] and `c`, which is one number everywhere, then `rest`.
std::string with_number(const std::string& type, const std::string& number, const std::string& rest) {
    return with_x(type, "s = @literal " + type + "[] {" + number + "} c = multibroadcast{out_lens=[n, 4]}(s) " + rest);
}

} // namespace

TEST_CASE("views that do nothing go, and those that keep the shape but move elements stay") {
    check_exact_rewrite({simplify_views{}}, with_x("float", R"(
        a = reshape{dims=[n, 4]}(x)  b = slice{axes=[0], starts=[0], ends=[9223372036854775807]}(a)
        c = pad{pads=[0, 0, 0, 0]}(b)  d = multibroadcast{out_lens=[n, 4]}(c)  y = neg(d))"),
                        with_x("float", "y = neg(x)"));
    check_unchanged({simplify_views{}}, with_x("float", "y = pad{pads=[0, 1, 0, -1]}(x)"));
    check_unchanged({simplify_views{}}, with_x("float", "y = slice{axes=[1], starts=[3], ends=[-9], steps=[-1]}(x)"));
    check_unchanged({simplify_views{}}, R"(x = @param "x" : float[4, 4]  y = transpose{permutation=[1, 0]}(x))");
}

TEST_CASE("neighbouring views merge, and the inner one stays for its other users") {
    const std::string x = R"(x = @param "x" : float[2, 3, n]  a = transpose{permutation=[1, 2, 0]}(x))";
    check_exact_rewrite({simplify_views{}}, x + "b = transpose{permutation=[0, 2, 1]}(a) @return(a, b)",
                        x + "b = transpose{permutation=[1, 0, 2]}(x) @return(a, b)");
    check_exact_rewrite({simplify_views{}}, with_x("int8", "a = reshape{dims=[-1]}(x) b = reshape{dims=[2, -1]}(a)"),
                        with_x("int8", "b = reshape{dims=[2, 2*n]}(x)"));
    check_exact_rewrite({simplify_views{}}, R"(x = @param "x" : float[1, n] y = transpose{permutation=[1, 0]}(x))",
                        R"(x = @param "x" : float[1, n] y = reshape{dims=[n, 1]}(x))");
}

TEST_CASE("a view of one value is a broadcast, unless it pads") {
    check_exact_rewrite({simplify_views{}}, with_number("float", "2", "y = transpose{permutation=[1, 0]}(c)"),
                        with_x("float", "s = @literal float[] {2} y = multibroadcast{out_lens=[4, n]}(s)"));
    check_unchanged({simplify_views{}}, with_number("float", "2", "y = pad{pads=[0, 1, 0, 0]}(c)"));
}

TEST_CASE("a gather at a literal is a slice only where the position is provably in range") {
    check_exact_rewrite({simplify_views{}}, with_x("float", "i = @literal int64[] {-1} y = gather{axis=1}(x, i)"),
                        with_x("float", "a = slice{axes=[1], starts=[3], ends=[4]}(x) y = reshape{dims=[n]}(a)"));
    check_unchanged({simplify_views{}}, with_x("float", "i = @literal int64[] {4} y = gather{axis=1}(x, i)"));
    check_unchanged({simplify_views{}}, with_x("float", "i = @literal int64[] {0} y = gather{axis=0}(x, i)"));
}

TEST_CASE("a concat drops its empty parts") {
    const std::string inputs = with_x("float", R"(e = @param "e" : float[n, 0])");
    check_exact_rewrite({simplify_views{}}, inputs + "y = concat{axis=1}(x, e, x)",
                        inputs + "y = concat{axis=1}(x, x)");
}

TEST_CASE("only identities that hold for every input are used") {
    for (const auto& [number, op] : {std::pair{"1", "mul(c, x)"}, {"-0.0", "add(x, c)"}, {"0", "sub(x, c)"}})
        check_exact_rewrite({simplify_algebra{}}, with_number("float", number, to_text("a = ", op, " y = abs(a)")),
                            with_x("float", "y = abs(x)"));
    check_exact_rewrite({simplify_algebra{}}, with_number("int32", "0", "a = add(x, c) y = abs(a)"),
                        with_x("int32", "y = abs(x)"));
    for (const auto& [number, op] : {std::pair{"0", "add(x, c)"},
                                     {"0", "mul(x, c)"},
                                     {"0", "sub(c, x)"},
                                     {"1", "div(c, x)"},
                                     {"0.5", "pow(x, c)"}})
        check_unchanged({simplify_algebra{}}, with_number("float", number, to_text("y = ", op)));
    check_unchanged({simplify_algebra{}}, with_x("float", "y = sub(x, x)"));
}

TEST_CASE("a square is a product") {
    check_exact_rewrite({simplify_algebra{}}, with_number("half", "2", "y = pow(x, c)"),
                        with_x("half", "y = mul(x, x)"));
}

TEST_CASE("a division is a product only where the reciprocal is exact") {
    check_exact_rewrite({simplify_algebra{}}, with_number("half", "-8", "y = div(x, c)"),
                        with_number("half", "-0.125", "y = mul(x, c)"));
    check_unchanged({simplify_algebra{}}, with_number("float", "3", "y = div(x, c)"));
    check_unchanged({simplify_algebra{}}, with_number("int32", "4", "y = div(x, c)"));
    check_unchanged({simplify_algebra{}}, with_number("half", "0x0001", "y = div(x, c)"));
}

TEST_CASE("a reciprocal of a root is one op unless the root has other users") {
    check_rewrite({simplify_algebra{}}, with_number("float", "1", "r = sqrt(x) y = div(c, r)"),
                  with_x("float", "y = rsqrt(x)"));
    check_unchanged({simplify_algebra{}}, with_number("float", "1", "r = sqrt(x) y = div(c, r) @return(r, y)"));
}

TEST_CASE("a conversion that rounds stays") {
    const auto there_and_back = [](const std::string& type, const std::string& other) {
        return with_x(type, to_text("a = convert{target_type=", other, "_type}(x) b = convert{target_type=", type,
                                    "_type}(a) y = neg(b)"));
    };
    check_exact_rewrite({simplify_algebra{}}, there_and_back("half", "float"), with_x("half", "y = neg(x)"));
    for (const auto& [type, other] :
         {std::pair{"float", "half"}, {"half", "bf16"}, {"int64", "double"}, {"float", "int64"}})
        check_unchanged({simplify_algebra{}}, there_and_back(type, other));
}

TEST_CASE("a reduction goes only where each row has one element") {
    check_exact_rewrite({simplify_algebra{}}, R"(x = @param "x" : float[n, 1] a = reduce_max{axes=[1]}(x) y = neg(a))",
                        R"(x = @param "x" : float[n, 1] y = neg(x))");
    check_unchanged({simplify_algebra{}}, with_x("float", "y = reduce_sum{axes=[0]}(x)"));
}

TEST_CASE("elementwise work moves ahead of a broadcast where that makes less of it") {
    const std::string inputs = R"(a = @param "a" : float[4]  b = @param "b" : float[n, 1])";
    check_exact_rewrite({hoist_elementwise{}}, inputs + "p = multibroadcast{out_lens=[n, 4]}(a) y = exp(p)",
                        inputs + "p = exp(a) y = multibroadcast{out_lens=[n, 4]}(p)");
    check_unchanged({hoist_elementwise{}}, inputs + R"(
        p = multibroadcast{out_lens=[n, 4]}(a)  q = multibroadcast{out_lens=[n, 4]}(b)  y = add(p, q))");
}

TEST_CASE("elementwise work moves ahead of a transpose that nothing else uses") {
    const std::string turned = with_x("float", "t = transpose{permutation=[1, 0]}(x)");
    check_exact_rewrite({hoist_elementwise{}}, turned + "y = neg(t)",
                        with_x("float", "a = neg(x) y = transpose{permutation=[1, 0]}(a)"));
    check_unchanged({hoist_elementwise{}}, turned + "y = neg(t) @return(t, y)");
    check_unchanged({hoist_elementwise{}}, turned + R"(z = @param "z" : float[4, n] y = add(t, z))");
}

TEST_CASE("equal instructions merge, and those that differ in an attribute or a bit do not") {
    check_exact_rewrite({eliminate_common_subexpression{}},
                        with_x("float", "a = exp(x) b = exp(x) c = neg(a) d = neg(b) y = add(c, d)"),
                        with_x("float", "a = exp(x) c = neg(a) y = add(c, c)"));
    check_unchanged({eliminate_common_subexpression{}},
                    with_x("float", "a = reduce_sum{axes=[0]}(x) b = reduce_sum{axes=[1]}(x) @return(a, b)"));
    check_unchanged({eliminate_common_subexpression{}}, R"(
        a = @literal float[] {0}  b = @literal float[] {-0.0}  c = @literal int32[] {0}  d = @literal float[1] {0}
        @return(a, b, c, d))");
    check_unchanged({eliminate_common_subexpression{}},
                    R"(a = @param "a" : float[2] b = @param "b" : float[2] y = sub(a, b))");
}

TEST_CASE("dead code goes, but no input does") {
    check_exact_rewrite({dead_code_elimination{}},
                        with_x("float", R"(z = @param "z" : float[2] a = exp(z) y = neg(x))"),
                        with_x("float", R"(z = @param "z" : float[2] y = neg(x))"));
}

TEST_CASE("a comparison of positions is decided only if it has one result at every position and size") {
    const auto is_decided = [](const std::string& size, const std::string& rest) {
        const program before =
            parse_text(with_x("float", "i = iota{length=n + 1}()  s = sizes{values=[" + size +
                                           "]}()  last = multibroadcast{out_lens=[n + 1]}(s) " + rest));
        program after = before;
        run_passes(after, {decide_conditions{}});
        CHECK((reference_results(before) == reference_results(after)));
        return to_text(after).find("iota") == std::string::npos;
    };
    CHECK(is_decided("n", "c = greater(i, last)  y = not(c)"));
    CHECK(is_decided("n + 1", "y = less(i, last)"));
    CHECK(is_decided("n", "d = sub(i, last)  y = greater(d, last)"));
    CHECK_FALSE(is_decided("n", "y = less(i, last)"));
    CHECK_FALSE(is_decided("n - 1", "y = greater(i, last)"));
    CHECK_FALSE(is_decided("n", "d = add(i, i)  y = greater(d, last)"));
    CHECK_FALSE(is_decided("n", "d = mul(i, i)  y = greater(d, last)"));
    CHECK_FALSE(is_decided("n", "d = pad{pads=[1, -1], value=99}(i)  y = greater(d, last)"));
}

TEST_CASE("a mask of packed sequences goes if its constant positions count on without a break") {
    const auto simplified = [](const std::string& first) {
        const program before = parse_text(R"(
            i = iota{length=300}()
            first = @literal int64[1] {)" +
                                          first + R"(}
            head = slice{axes=[0], starts=[0], ends=[299]}(i)
            before = concat(first, head)
            step = sub(i, before)
            one = @literal int64[] {1}
            ones = multibroadcast{out_lens=[300]}(one)
            same = equal(step, ones)
            breaks = not(same)
            wide = convert{target_type=int64_type}(breaks)
            numbers = prefix_scan_sum{axis=0, exclusive=1}(wide)
            at = reshape{dims=[300, 1]}(i)
            found = gathernd(numbers, at)
            mask = equal(found, numbers)
            places = gathernd(step, at)
            positions = gathernd(i, at)
            @return(mask, positions, places))");
        program after = before;
        run_passes(after, {fold_constants{}, decide_conditions{}});
        CHECK((reference_results(before) == reference_results(after)));
        return to_text(after);
    };
    CHECK(simplified("-1").find("prefix_scan") == std::string::npos);
    CHECK(simplified("5").find("prefix_scan") != std::string::npos);
    const std::string text = simplified("-1");
    CHECK(text.find("gathernd") == text.rfind("gathernd"));
    CHECK(text.find("gathernd") != std::string::npos);
}

TEST_CASE("a concat that begins with an earlier one's parts takes that one") {
    const std::string first =
        R"(a = @param "a" : float[2, 2]  b = @param "b" : float[2, 2]  c = @param "c" : float[2, 2]
        p = concat{axis=1}(a, b) )";
    check_exact_rewrite({passes::nest_concats{}},
                        first + "q = concat{axis=-1}(a, b, c)  r = concat{axis=1}(a, b, c, a)  @return(p, q, r)",
                        first + "q = concat{axis=-1}(p, c)  r = concat{axis=1}(q, a)  @return(p, q, r)");
    check_unchanged({passes::nest_concats{}}, first + "q = concat{axis=0}(a, b, c)  @return(p, q)");
    check_unchanged({passes::nest_concats{}}, first + "q = concat{axis=1}(b, a, c)  @return(p, q)");
}
