#include "passes/passes.hpp"
#include "passes/quantize/quantization.hpp"
#include "test/passes/rewrite.hpp"

#include <ingot/make_op.hpp>

#include <algorithm>

using namespace ingot;
using namespace ingot::passes;
using namespace ingot::test;

namespace {

/// The types of the values that pass between kernels or leave them, in order.
std::string stored_types(const std::string& text) {
    const program fused = parse_text(text).optimize(make_target("cpu"), {.precision = half_type});
    std::vector<element_type> types;
    for (instruction_ref ins : fused.get_main_module()->instructions())
        if (ins->name() == "get_tuple_elem")
            types.push_back(ins->type());
    return to_text(types);
}

bool has_op(const program& p, std::string_view name) {
    return std::ranges::count(p.get_main_module()->instructions(), name, &instruction::name) > 0;
}

/// `x` and `w` are codes, `s` is a scalar and `v` a vector. `lines` must give `a` and `b`.
bool multiplies_codes(const std::string& type, int depth, const std::string& lines) {
    program p =
        parse_text(to_text("x = @param \"x\" : ", type, "[4, ", depth, "] w = @param \"w\" : ", type, "[", depth,
                           ", 4] s = @param \"s\" : float[] v = @param \"v\" : float[4] ", lines, " y = dot(a, b)"));
    run_passes(p, {multiply_codes{}});
    return has_op(p, "quant_dot");
}

} // namespace

TEST_CASE("a lower precision reaches float32 products alone, and keeps the interface") {
    check_rewrite({lower_precision{bf16_type}}, R"(x = @param "x" : float[2, 2] d = dot(x, x) y = exp(d))", R"(
        x = @param "x" : float[2, 2]
        a = convert{target_type=bf16_type}(x)  d = dot(a, a)
        e = convert{target_type=float_type}(d)  y = exp(e))");
    check_unchanged({lower_precision{}}, R"(x = @param "x" : double[2, 2] y = dot(x, x))");
}

TEST_CASE("a lower precision leaves outer products, and weights that it cannot hold") {
    check_unchanged({lower_precision{}}, R"(a = @param "a" : float[2, 1] b = @param "b" : float[1, 2] y = dot(a, b))");
    check_unchanged({lower_precision{}}, R"(x = @param "x" : float[2, 2] w = @literal float[2, 2] {1, 2, 3, 1e5}
        y = dot(x, w))");
}

TEST_CASE("a lower precision leaves weights that would vanish, but not a few small ones or a dead channel") {
    const auto narrow_products = [](const std::string& weights, element_type type) {
        program p =
            parse_text(to_text("x = @param \"x\" : float[2, 2] w = @literal float[2, 2] {", weights,
                               "} v = @literal float[2, 2] {1, 2, 3, 4} d = dot(x, w) r = relu(d) y = dot(r, v)"));
        run_passes(p, {lower_precision{type}});
        return std::ranges::count_if(p.get_main_module()->instructions(),
                                     [&](instruction_ref ins) { return ins->name() == "dot" && ins->type() == type; });
    };
    CHECK(narrow_products("1e-8, 2e-8, -1e-8, 1e-8", half_type) == 0);
    CHECK(narrow_products("1e-8, 2e-8, -1e-8, 1e-8", bf16_type) == 2);
    CHECK(narrow_products("1e-8, 1, 1, 1e-8", half_type) == 2);
    CHECK(narrow_products("1e-8, 1, 1e-8, 1", half_type) == 2);
    CHECK(narrow_products("0, 0, 0, 0", half_type) == 2);
}

TEST_CASE("a lower precision stores a residual stream narrow, unless its range is unknown") {
    const std::string start = R"(x = @param "x" : float[8, 8] g = @param "g" : float[8] )";
    const std::string block = "d = dot(n, x)  r = add(d, n)  y = layer_norm(r, g)";
    CHECK(stored_types(start + "n = layer_norm(x, g) " + block) == "[half, half, half, float]");
    CHECK(stored_types(start + "d = dot(x, x)  r = add(d, x)  y = layer_norm(r, g)") == "[half, float, float]");
    CHECK(stored_types(start + "d = dot(x, x)  r = mul(d, x)  y = layer_norm(r, g)") == "[half, float, float]");
}

TEST_CASE("codes are multiplied only where the scales stay the same along the sum") {
    CHECK(multiplies_codes("int8", 4, "a = dequantizelinear(x, s)  b = dequantizelinear(w, v)"));
    CHECK(multiplies_codes("fp8e4m3fn", 4, "a = dequantizelinear(x, s)  b = dequantizelinear(w, v)"));
    CHECK(!multiplies_codes("int8", 4, "a = dequantizelinear(x, v)  b = dequantizelinear(w, s)"));
    CHECK(!multiplies_codes("int8", 4, R"(a = dequantizelinear(x, s)  t = dequantizelinear(w, v)
        b = transpose{permutation=[1, 0]}(t))"));
    CHECK(!multiplies_codes("int8", 4, "a = convert{target_type=float_type}(x)  b = dequantizelinear(w, v)"));
    CHECK(multiplies_codes("int8", 4, R"(a = dequantizelinear(x, s)  t = dequantizelinear(w, v)
        b = slice{axes=[1], starts=[1], ends=[3]}(t))"));
    CHECK(!multiplies_codes("int16", 4, "a = dequantizelinear(x, s)  b = dequantizelinear(w, v)"));
}

TEST_CASE("codes are not multiplied where their sum could wrap") {
    CHECK(multiplies_codes("uint8", 33025, "a = dequantizelinear(x, s)  b = dequantizelinear(w, s)"));
    CHECK(!multiplies_codes("uint8", 33026, "a = dequantizelinear(x, s)  b = dequantizelinear(w, s)"));
}

TEST_CASE("fnuz operands give the same product for every code of e4m3fn") {
    argument all{shape{fp8e4m3fn_type, {256, 1}}};
    for (int code = 0; code < 256; ++code)
        all.data()[code] = static_cast<char>(code % 128 == 127 ? 0 : code);
    program p;
    module& m = *p.get_main_module();
    m.add_instruction(make_op("quant_dot"), m.add_literal(literal{all}),
                      m.add_parameter("x", {fp8e4m3fn_type, {1, 256}}));
    const parameter_map inputs{{"x", all.reshape({fp8e4m3fn_type, {1, 256}})}};
    const std::vector<double> before = p.compile(make_target("ref")).eval(inputs)[0].reals();
    run_passes(p, {use_fnuz{}});
    CHECK(to_text(p).find("fp8e4m3fnuz") != std::string::npos);
    CHECK(p.compile(make_target("ref")).eval(inputs)[0].reals() == before);
}
