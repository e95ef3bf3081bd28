#include "passes/quantize/quantization.hpp"

#include "rewrite.hpp"

namespace ingot::test {
namespace {

const std::string image = R"(p = @param "p" : float[1, 2, 5, 5]  s = @literal float[] {0.01}  x = neg(p) )";
const std::string pool = R"(pooling{lengths=[2, 2], mode="max", padding=[1, 1]})";

TEST_CASE("hoist_quantize: a max pooling takes codes") {
    for (const char* type : {"int8_type", "fp8e4m3fn_type"}) {
        const std::string quantize = to_text("quantizelinear{out_type=", type, "}");
        check_exact_rewrite({passes::hoist_quantize{}},
                            to_text(image, "m = ", pool, "(x)  y = ", quantize, "(m, s)  @return(y)"),
                            to_text(image, "q = ", quantize, "(x, s)  y = ", pool, "(q)  @return(y)"));
    }
}

TEST_CASE("hoist_quantize: each part of a concat takes its own scales") {
    const std::string inputs = R"(a = @param "a" : float[n, 1]  b = @param "b" : float[n, 2]
        s = @literal float[3] {0.01, 0.02, 0.03}  z = @literal int8[] {3} )";
    check_exact_rewrite({passes::hoist_quantize{}},
                        inputs + "c = concat{axis=1}(a, b)  y = quantizelinear(c, s, z)  @return(y)", inputs + R"(
        t = slice{axes=[-1], starts=[0], ends=[1]}(s)  p = quantizelinear(a, t, z)
        u = slice{axes=[-1], starts=[1], ends=[3]}(s)  q = quantizelinear(b, u, z)
        y = concat{axis=1}(p, q)  @return(y))");
}

TEST_CASE("hoist_quantize: an image is extended as codes, unless the scales vary") {
    const std::string start = to_text(image, "v = neg(x) ");
    const std::string extend = "extend{axis=3, before=1, after=1, reflects=1}";
    check_exact_rewrite({passes::hoist_quantize{}},
                        start + "e = " + extend + "(v)  y = quantizelinear(e, s)  @return(y, v)",
                        start + "q = quantizelinear(v, s)  y = " + extend + "(q)  @return(y, v)");
    check_unchanged({passes::hoist_quantize{}},
                    R"(x = @param "x" : float[2, 2]  v = neg(x)  e = extend{axis=1, after=1}(v)
        s = @literal float[3] {0.01, 0.02, 0.03}  y = quantizelinear(e, s)  @return(y))");
}

TEST_CASE("hoist_quantize: other poolings, scales, blocks and users stay") {
    const std::string pooled = to_text("m = ", pool, "(x) ");
    for (const std::string& rest : std::vector<std::string>{
             R"(m = pooling{lengths=[2, 2], mode="average"}(x)  y = quantizelinear(m, s)  @return(y))",
             R"(m = pooling{lengths=[2, 2], mode="max", padding=[2, 2]}(x)  y = quantizelinear(m, s)  @return(y))",
             pooled + "t = neg(s)  y = quantizelinear(m, t)  @return(y)",
             pooled + "y = quantizelinear(m, s)  @return(y, m)", pooled + "y = quantizelinear(m, s)  @return(y, x)",
             pooled + "y = quantizelinear{out_type=fp8e4m3fn_type, saturate=0}(m, s)  @return(y)",
             "c = concat{axis=3}(x, p)  y = quantizelinear{block=[4]}(c, s)  @return(y)"})
        check_unchanged({passes::hoist_quantize{}}, image + rest);
}

} // namespace
} // namespace ingot::test
