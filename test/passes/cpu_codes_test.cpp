// The CPU's passes over 8-bit codes.
#include "passes/passes.hpp"
#include "passes/quantize/quantization.hpp"
#include "targets/cpu/passes/pool_codes.hpp"
#include "targets/cpu/passes/split_extremes.hpp"
#include "targets/cpu/passes/use_vnni.hpp"

#include "rewrite.hpp"

namespace ingot::test {
namespace {

/// The names of the ops that compute something after the passes, which must change no bit of the results.
std::string ops_after(const std::vector<pass>& passes, const std::string& text) {
    program p = parse_text(text);
    run_passes(p, {passes::decompose{}, passes::simplify_views{}, passes::hoist_elementwise{}});
    run_passes(p, {passes::fold_constants{}});
    run_passes(p, passes);
    CHECK((reference_results(p) == reference_results(parse_text(text))));
    std::string names;
    for (instruction_ref ins : p.get_main_module()->instructions())
        if (!ins->inputs().empty() && !ins->is_return() && !ins->get_operator().is_view())
            names += (names.empty() ? "" : " ") + ins->name();
    return names;
}

const std::string weights = "w = @literal int8[3, 2] {1, -128, 127, 4, -5, 6} ";

TEST_CASE("use_vnni: int8 codes are shifted, and their other users read the shifted ones") {
    CHECK(ops_after({passes::use_vnni{}}, weights + R"(x = @param "x" : int8[n, 2]  a = neg(x)
              p = pad{pads=[0, 0, 0, 1], value=-3}(a)  y = quant_dot(p, w)  z = abs(a)  @return(y, z))") ==
          "neg bit_cast bitwise_xor bitwise_xor bit_cast quant_dot sub abs");
}

TEST_CASE("use_vnni: uint8 codes need no shift and no correction") {
    CHECK(ops_after({passes::use_vnni{}}, weights + R"(x = @param "x" : uint8[n, 3]  y = quant_dot(x, w))") ==
          "quant_dot");
}

TEST_CASE("use_vnni: a difference that is not by column stays") {
    const std::string product = weights + R"(x = @param "x" : int8[2, 3]  y = quant_dot(x, w)
        c = @literal int32[2, 1] {5, 9}  d = multibroadcast{out_lens=[2, 2]}(c) )";
    CHECK(ops_after({passes::use_vnni{}}, product + "z = sub(y, d)") == "bit_cast bitwise_xor quant_dot sub sub");
    CHECK(ops_after({passes::use_vnni{}}, product + "z = sub(d, y)") == "bit_cast bitwise_xor quant_dot sub sub");
}

TEST_CASE("use_vnni: operands that are not both int8, or not weights, stay") {
    check_unchanged({passes::use_vnni{}}, R"(x = @param "x" : int8[3, 3]  y = quant_dot(x, x)  @return(y))");
    check_unchanged(
        {passes::use_vnni{}},
        R"(x = @param "x" : uint8[3, 1]  w = @literal uint8[1, 2] {1, 2}  y = quant_dot(x, w)  @return(y))");
}

std::string pooled(const std::string& scale, const std::string& settings) {
    return to_text(R"(x = @param "x" : int8[1, 2, 5, 5]  z = @literal int8[] {3}  s = @literal float)", scale,
                   " d = dequantizelinear(x, s, z)  y = pooling{lengths=[2, 2], ", settings, "}(d)  @return(y)");
}

TEST_CASE("pool_codes: the maximum is taken among the codes") {
    check_exact_rewrite({passes::pool_codes{}}, pooled("[] {0.5}", R"(mode="max", padding=[1, 1])"), R"(
        x = @param "x" : int8[1, 2, 5, 5]  z = @literal int8[] {3}  s = @literal float[] {0.5}
        p = pooling{lengths=[2, 2], mode="max", padding=[1, 1]}(x)  y = dequantizelinear(p, s, z)  @return(y))");
}

TEST_CASE("pool_codes: other scales, other modes and empty windows stay") {
    check_unchanged({passes::pool_codes{}}, pooled("[] {-0.5}", R"(mode="max")"));
    check_unchanged({passes::pool_codes{}}, pooled("[5] {1, 2, 3, 4, 5}", R"(mode="max")"));
    for (const char* settings : {R"(mode="average")", R"(mode="max", padding=[0, 2])",
                                 R"(mode="max", stride=[5, 5], ceil_mode=1)", R"(mode="max", dilations=[2, 2])"})
        check_unchanged({passes::pool_codes{}}, pooled("[] {0.5}", settings));
}

/// No quotient of these is near a tie, and some saturate at either end.
const std::string scaled_sums = R"(x = @param "x" : int32[n, 8]  r = @param "r" : uint8[n, 8]
    s = @literal float[8] {1, 2, 4, 8, 64, 128, 512, 1024}  t = @literal float[] {3}  u = @literal float[] {5}
    zero = @literal uint8[] {0}  middle = @literal uint8[] {100}  a = dequantizelinear(x, s) )";

TEST_CASE("fold_requantize: scales move into constants, and codes that are only added stay floats") {
    CHECK(ops_after({passes::fold_requantize{}}, scaled_sums + R"(q = quantizelinear(a, t, middle)
              d = dequantizelinear(q, t, middle)  e = dequantizelinear(r, t)  f = add(d, e)  g = relu(f)
              y = quantizelinear(g, u, zero))") ==
          "convert mul nearbyint greater where less where convert mul mul add max nearbyint convert");
}

TEST_CASE("fold_requantize: codes with another use are kept") {
    CHECK(ops_after({passes::fold_requantize{}}, scaled_sums + R"(q = quantizelinear(a, t, middle)
              d = dequantizelinear(q, t, middle)  y = add(d, a)  @return(y, q))") ==
          "convert mul mul nearbyint add convert convert sub mul add");
}

TEST_CASE("fold_requantize: any other quotient stays") {
    for (const char* rest : {R"(f = @param "f" : float[n, 8]  b = add(a, f)  y = quantizelinear(b, t, zero))",
                             "v = @literal float[] {-3}  b = relu(a)  y = quantizelinear(b, v, zero)",
                             "v = @literal float[] {1e-38}  y = quantizelinear(a, v, zero)",
                             "v = multibroadcast{out_lens=[n, 8]}(t)  b = div(a, v)  y = nearbyint(b)"})
        CHECK(ops_after({passes::fold_requantize{}}, scaled_sums + rest).find("div") != std::string::npos);
}

TEST_CASE("split_extremes: the maximum of a whole tensor starts with those of its rows") {
    const std::string input = R"(x = @param "x" : float[n, 2, 128] )";
    check_exact_rewrite({passes::split_extremes{}}, input + "y = reduce_max(x)  @return(y)",
                        input + "rows = reduce_max{axes=[-1]}(x)  y = reduce_max(rows)  @return(y)");
    check_unchanged({passes::split_extremes{}}, input + "y = reduce_sum(x)  @return(y)");
    check_unchanged({passes::split_extremes{}}, input + "y = reduce_min{axes=[0, 1]}(x)  @return(y)");
    check_unchanged({passes::split_extremes{}}, R"(x = @param "x" : float[n, 3]  y = reduce_min(x)  @return(y))");
}

} // namespace
} // namespace ingot::test
