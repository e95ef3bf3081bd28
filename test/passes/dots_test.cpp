#include "passes/passes.hpp"
#include "test/passes/rewrite.hpp"

#include <algorithm>

namespace {

using namespace ingot;
using namespace ingot::passes;
using namespace ingot::test;

/// Two projections of `x`, `p` with a bias and `q` without, then `rest`.
std::string projections(const std::string& rest) {
    return R"(x = @param "x" : int32[n, 2]
        u = @literal int32[2, 2] {1, 2, 3, 4}  d = dot(x, u)
        bias = @literal int32[2] {7, 8}  b = multibroadcast{out_lens=[n, 2]}(bias)  p = add(b, d)
        v = @literal int32[2, 1] {5, 6}  q = dot(x, v) )" +
           rest;
}

/// `name` is `x` times 4-bit weights that have `columns` columns, zero points, and a scale for each `block` of the 4 k.
std::string quantized_projection(const std::string& name, int columns, int block) {
    const auto constant = [&](const char* part, const char* type, int length) {
        std::string values;
        for (int i = 0; i < columns * length; ++i)
            values += to_text(i == 0 ? "" : ", ", (name[0] + part[0] + 5 * i) % 13 + 1);
        return to_text(name, part, "s = @literal ", type, "[", columns * length, "] {", values, "}\n", name, part,
                       " = reshape{dims=[", columns, ", ", length, "]}(", name, part, "s)\n");
    };
    return to_text(constant("b", "uint8", 2), constant("f", "half", 4 / block), constant("z", "uint4", 4 / block), name,
                   "c = unpack{target_type=uint4_type}(", name, "b)\n", name, "w = dequantizelinear{block=[", block,
                   "]}(", name, "c, ", name, "f, ", name, "z)\n", name, "t = transpose{permutation=[1, 0]}(", name,
                   "w)\n", name, " = dot(x, ", name, "t) from \"", name, "\"\n");
}

/// The products that simplification leaves of two quantised projections and `rest`, by their names.
std::vector<std::string> products_left(int second_block, const std::string& rest) {
    const program before = parse_text(R"(x = @param "x" : half[n, 4] )" + quantized_projection("q", 70, 2) +
                                      quantized_projection("k", 66, second_block) + rest);
    program after = before;
    run_passes(after, {decompose{}});
    run_passes(after, simplification());
    CHECK((reference_results(before) == reference_results(after)));
    std::vector<std::string> names;
    for (instruction_ref ins : after.get_main_module()->instructions())
        if (ins->name() == "dot")
            names.push_back(ins->origin());
    return names;
}

} // namespace

TEST_CASE("products with quantised weights merge if those are made alike and have no other use") {
    using names = std::vector<std::string>;
    CHECK(products_left(2, "y = concat{axis=1}(k, q)") == names{"q, k"});
    CHECK(products_left(4, "y = concat{axis=1}(k, q)") == names{"q", "k"});
    CHECK(products_left(2, "y = concat{axis=1}(k, q) @return(y, kw)") == names{"q", "k"});
    CHECK(products_left(2, "y = concat{axis=1}(k, q) @return(y, qc)") == names{"q", "k"});
}

TEST_CASE("products of one value merge, with their biases") {
    check_exact_rewrite({merge_dots{}, fold_constants{}}, projections("y = concat{axis=1}(q, p)"), R"(
        x = @param "x" : int32[n, 2]
        w = @literal int32[2, 3] {1, 2, 5, 3, 4, 6}  d = dot(x, w)
        bias = @literal int32[3] {7, 8, 0}  b = multibroadcast{out_lens=[n, 3]}(bias)  all = add(d, b)
        p = slice{axes=[-1], starts=[0], ends=[2]}(all)  q = slice{axes=[-1], starts=[2], ends=[3]}(all)
        y = concat{axis=1}(q, p))");
}

TEST_CASE("products stay apart where merging would cost a kernel or copy a weight") {
    check_unchanged({merge_dots{}}, projections("r = abs(q) y = concat{axis=1}(r, p)"));
    check_unchanged({merge_dots{}}, projections("@return(p, q)"));
    check_unchanged({merge_dots{}}, projections("y = concat{axis=1}(q, p) @return(y, v)"));
    check_unchanged({merge_dots{}}, projections(R"(
        r = convert{target_type=int8_type}(q)  y = concat{axis=1}(r, r)  z = concat{axis=1}(p, p)  @return(y, z))"));
}

TEST_CASE("products merge if what follows cannot replace their results, as a rotation or a scale cannot") {
    const auto count = [](const std::string& rest) {
        program p = parse_text(projections(rest));
        run_passes(p, {merge_dots{}});
        CHECK((reference_results(p) == reference_results(parse_text(projections(rest)))));
        return std::ranges::count(p.get_main_module()->instructions(), "dot", &instruction::name);
    };
    const std::string scaled = R"(t = transpose{permutation=[1, 0]}(q)  three = @literal int32[] {3}
        c = multibroadcast{out_lens=[1, n]}(three)  s = mul(t, c) )";
    CHECK(count("r = abs(q) y = concat{axis=1}(r, q, p)") == 1);
    CHECK(count(scaled + "y = dot(s, p)") == 2);
    CHECK(count(scaled + "r = abs(s) y = dot(r, p)") == 3);
}

TEST_CASE("products merge with a scale for each row, if both have that one and their operand follows from it") {
    const auto count = [](const std::string& first, const std::string& second) {
        const auto scaled = [](const std::string& name, const std::string& rows, const char* weights) {
            return to_text(name, "w = @literal int32[2, 2] ", weights, name, "d = dot(a, ", name, "w) ", name,
                           "k = @literal int32[2] {2, 3} ", name, "c = multibroadcast{out_lens=[n, 2]}(", name, "k) ",
                           name, "r = multibroadcast{out_lens=[n, 2]}(", rows, ") ", name, "s = mul(", name, "r, ",
                           name, "c) ", name, " = mul(", name, "d, ", name, "s) ");
        };
        const std::string text = R"(x = @param "x" : int32[n, 2]  u = @param "u" : int32[n, 1]
            v = @param "v" : int32[n, 1]  other = @param "other" : int32[n, 1]
            uv = concat{axis=1}(u, v)  a = add(x, uv) )" +
                                 scaled("p", first, "{1, 2, 3, 4} ") + scaled("q", second, "{5, 6, 7, 8} ") +
                                 "y = concat{axis=1}(q, p)";
        program p = parse_text(text);
        run_passes(p, {merge_dots{}});
        CHECK((reference_results(p) == reference_results(parse_text(text))));
        return std::ranges::count(p.get_main_module()->instructions(), "dot", &instruction::name);
    };
    CHECK(count("u", "u") == 1);
    CHECK(count("u", "v") == 2);
    CHECK(count("other", "other") == 2);
}

TEST_CASE("a batch with one right operand is one product") {
    const std::string inputs = R"(x = @param "x" : int32[n, 5, 2]  w = @param "w" : int32[2, 4])";
    check_exact_rewrite({flatten_dots{}}, inputs + "b = multibroadcast{out_lens=[n, 2, 4]}(w) y = dot(x, b)",
                        inputs + "a = reshape{dims=[5*n, 2]}(x) d = dot(a, w) y = reshape{dims=[n, 5, 4]}(d)");
    check_unchanged({flatten_dots{}}, inputs + R"(v = @param "v" : int32[n, 2, 4] y = dot(x, v))");
    check_unchanged({flatten_dots{}},
                    inputs + R"(v = @param "v" : int32[1, 4] b = multibroadcast{out_lens=[n, 2, 4]}(v) y = dot(x, b))");
}
