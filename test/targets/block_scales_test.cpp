#include "passes/quantize/quantization.hpp"

#include <ingot/builder.hpp>
#include <ingot/generate.hpp>
#include <ingot/make_op.hpp>
#include <ingot/text.hpp>
#include <ingot/verify.hpp>

#include <doctest/doctest.h>

#include <algorithm>

using namespace ingot;

namespace {

/// `x` and `w` are codes [4, 256] and [256, 256], and `s` is a scalar. `lines` must give `a` and `b`.
std::string product_of(const std::string& lines) {
    program p = parse_text(R"(x = @param "x" : fp8e4m3fn[4, 256]  w = @param "w" : fp8e4m3fn[256, 256]
        s = @param "s" : float[]  rows = @param "rows" : float[4, 2]  grid = @param "grid" : float[2, 2]
        lines = @param "lines" : float[2, 256]  fine = @param "fine" : float[4, 4] )" +
                           lines + " y = dot(a, b)");
    run_passes(p, {passes::multiply_codes{{fp8e4m3fn_type}}});
    for (instruction_ref ins : p.get_main_module()->instructions())
        if (ins->name().ends_with("dot"))
            return to_text(ins->get_operator());
    return {};
}

program layer(const std::string& rows) {
    program p = parse_text(to_text("x = @param \"x\" : fp8e4m3fn[2, ", rows, ", 272]  s = @param \"s\" : float[2, ",
                                   rows, ", 3]  a = dequantizelinear{block=[128]}(x, s)"));
    module& m = *p.get_main_module();
    builder b{m};
    instruction_ref left = m.instructions().back();
    instruction_ref weights = b.add(make_op("dequantizelinear", {{"block", {128, 128}}}),
                                    b.constant(generate_literal({fp8e4m3fn_type, {272, 300}})),
                                    b.constant(generate_literal({float_type, {3, 3}})));
    m.add_return({b.elementwise("relu", {b.add(make_op("dot"), left, b.broadcast(weights, {2, 272, 300}))})});
    return p;
}

} // namespace

TEST_CASE("codes with block scales are multiplied where those change only after each 128 of the sum") {
    const std::string left = "a = dequantizelinear{block=[128]}(x, rows) ";
    const std::string right = " b = dequantizelinear{block=[128, 128]}(w, grid)";
    CHECK(product_of(left + right) == "scaled_dot{column_block=128}");
    CHECK(product_of("a = dequantizelinear(x, s)" + right) == "scaled_dot{column_block=128}");
    CHECK(product_of(left + "b = dequantizelinear{block=[128, 1]}(w, lines)") == "scaled_dot{column_block=1}");
    CHECK(product_of(left + R"(t = dequantizelinear{block=[128, 128]}(w, grid)
        b = slice{axes=[1], starts=[96], ends=[200]}(t))") == "scaled_dot{column_block=32}");
    CHECK(product_of("a = dequantizelinear(x, s)  b = dequantizelinear(w, s)") == "quant_dot");

    CHECK(product_of("a = dequantizelinear{block=[64]}(x, fine)" + right) == "dot");
    CHECK(product_of("a = dequantizelinear{block=[192]}(x, rows)" + right) == "dot");
    CHECK(product_of(left + R"(t = dequantizelinear{block=[128, 1]}(w, lines)
        b = transpose{permutation=[1, 0]}(t))") == "dot");
    CHECK(product_of(left + R"(z = @param "z" : fp8e4m3fn[2, 2]
        b = dequantizelinear{block=[128, 128]}(w, grid, z))") == "dot");
}

TEST_CASE("block scales take one kernel on chips with FP8 units, and weights stay bytes everywhere") {
    const auto compiled_for = [](const char* name) { return layer("n").optimize(make_target(name)); };
    const auto kernels = [](const program& p) {
        return std::ranges::count(p.get_main_module()->instructions(), "fused", &instruction::name);
    };
    for (const char* name :
         {"cuda:sm_89", "cuda:sm_90a", "hip:gfx950", "hip:gfx1201", "hip:gfx942", "cuda:sm_80", "cpu"}) {
        INFO(std::string(name));
        const program p = compiled_for(name);
        const bool has_units = !std::string_view(name).ends_with("sm_80") && std::string_view(name) != "cpu";
        CHECK(to_text(p).find(has_units ? "scaled_dot" : " dot(") != std::string::npos);
        // The other kernel halves or dequantises the activations.
        CHECK(kernels(p) == (has_units && std::string_view(name) != "hip:gfx942" ? 1 : 2));
        for (instruction_ref ins : p.get_main_module()->instructions())
            if (ins->is_literal() && ins->get_shape().elements() > 1000)
                CHECK(size_of(ins->type()) == 1);
    }
}

TEST_CASE("a program that was fused for FP8 units runs on a CPU") {
    const program p = layer("3");
    const parameter_map inputs = generate_inputs(p).values;
    const executable again = p.optimize(make_target("cuda:sm_90a")).compile(make_target("cpu"));
    CHECK(compare_with_ref(p, inputs, again.eval(inputs)).passed());
}
