#include "passes/passes.hpp"
#include "test/passes/rewrite.hpp"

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

} // namespace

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

TEST_CASE("a batch with one right operand is one product") {
    const std::string inputs = R"(x = @param "x" : int32[n, 5, 2]  w = @param "w" : int32[2, 4])";
    check_exact_rewrite({flatten_dots{}}, inputs + "b = multibroadcast{out_lens=[n, 2, 4]}(w) y = dot(x, b)",
                        inputs + "a = reshape{dims=[5*n, 2]}(x) d = dot(a, w) y = reshape{dims=[n, 5, 4]}(d)");
    check_unchanged({flatten_dots{}}, inputs + R"(v = @param "v" : int32[n, 2, 4] y = dot(x, v))");
    check_unchanged({flatten_dots{}},
                    inputs + R"(v = @param "v" : int32[1, 4] b = multibroadcast{out_lens=[n, 2, 4]}(v) y = dot(x, b))");
}
