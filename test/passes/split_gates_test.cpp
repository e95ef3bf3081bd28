#include "targets/gpu/passes/split_gates.hpp"
#include "test/passes/rewrite.hpp"

namespace {

using namespace ingot;
using namespace ingot::test;

const passes::split_gates pass_with_duals{[](instruction_ref) { return true; }};

const std::string operands =
    R"(x = @param "x" : float[n, 4]  w = @param "w" : float[4, 32]  c = @param "c" : float[32] )";
const std::string biased = operands + "d = dot(x, w)  b = multibroadcast{out_lens=[n, 32]}(c)  y = add(d, b) ";
const std::string halves =
    "p = slice{axes=[1], starts=[0], ends=[16]}(y)  q = slice{axes=[1], starts=[16], ends=[32]}(y) ";

} // namespace

TEST_CASE("halves of a product that meet become a product each") {
    check_exact_rewrite({pass_with_duals}, biased + halves + "r = mul(p, q)", operands + R"(
        w0 = slice{axes=[-1], starts=[0], ends=[16]}(w)  d0 = dot(x, w0)
        c0 = slice{axes=[-1], starts=[0], ends=[16]}(c)  b0 = multibroadcast{out_lens=[n, 16]}(c0)  p = add(d0, b0)
        w1 = slice{axes=[-1], starts=[16], ends=[32]}(w)  d1 = dot(x, w1)
        c1 = slice{axes=[-1], starts=[16], ends=[32]}(c)  b1 = multibroadcast{out_lens=[n, 16]}(c1)  q = add(d1, b1)
        r = mul(p, q))");
}

TEST_CASE("a product stays whole unless only its two halves are needed, and meet") {
    const auto stays = [](const std::string& text) { check_unchanged({pass_with_duals}, text); };
    stays(biased + halves + "@return(p, q)");
    stays(biased + halves + "r = mul(p, q) @return(r, y)");
    stays(biased + halves + "r = mul(p, q) @return(r, d)");
    stays(biased + R"(p = slice{axes=[1], starts=[0], ends=[16]}(y)  q = slice{axes=[1], starts=[8], ends=[24]}(y)
                      r = mul(p, q))");
    stays(biased + R"(p = slice{axes=[1], starts=[0], ends=[32], steps=[2]}(y)
                      q = slice{axes=[1], starts=[16], ends=[32]}(y)  r = mul(p, q))");
    // The halves are of the rows, or of columns that a reshape has mixed with them.
    stays(R"(x = @param "x" : float[32, 4]  w = @param "w" : float[4, 32]  d = dot(x, w)
             y = transpose{permutation=[1, 0]}(d) )" +
          halves + "r = mul(p, q)");
    stays(R"(x = @param "x" : float[4, 4]  w = @param "w" : float[4, 16]  d = dot(x, w)
             y = reshape{dims=[2, 32]}(d) )" +
          halves + "r = mul(p, q)");
    stays(R"(x = @param "x" : float[n, 4]  k = @param "k" : int8[4, 32]  w = convert{target_type=float_type}(k)
             y = dot(x, w) )" +
          halves + "r = mul(p, q)");
    check_unchanged({passes::split_gates{[](instruction_ref) { return false; }}}, biased + halves + "r = mul(p, q)");
}
