// Weights that are decoded in pairs have the very values that the graph defines.
#include <ingot/builder.hpp>
#include <ingot/program.hpp>

#include <doctest/doctest.h>

#include <cmath>

namespace {

using namespace ingot;

constexpr std::size_t depth = 256;
constexpr std::size_t columns = 256;

literal noise(element_type type, std::size_t length) {
    const shape s{type, {columns, length}};
    std::vector<std::int64_t> values(s.elements());
    for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = static_cast<std::int64_t>(i * i * 0x9e3779b1U >> 11U & 0xffU) - (is_float(type) ? 128 : 0);
    return literal{s, values};
}

/// The scales reach from subnormal halves to a hundred.
program product_of(element_type type, element_type scale_type, element_type code_type, std::size_t rows = 8) {
    constexpr std::int64_t group = 32;
    std::vector<double> scales = noise(float_type, depth / group).to_vector<double>();
    for (std::size_t i = 0; i < scales.size(); ++i)
        scales[i] = std::ldexp(scales[i] * 3.37, static_cast<int>(i % 29) - 30);
    program p;
    module& m = *p.get_main_module();
    builder b{m};
    instruction_ref x = m.add_parameter("x", shape{type, {rows, depth}});
    instruction_ref weights =
        b.add(make_op("dequantizelinear", {{"block", {group}}}), b.constant(noise(code_type, depth)),
              b.constant(literal{shape{scale_type, {columns, depth / group}}, scales}),
              b.constant(noise(code_type, depth / group)));
    b.add(make_op("dot"), x, b.transpose(b.convert(weights, type), {1, 0}));
    return p;
}

/// Each row picks one k, so each result is one weight.
void check_weights(const program& p, bool in_pairs) {
    const std::size_t rows = p.get_parameter_shapes().at("x").lens()[0];
    std::vector<double> picks(rows * depth);
    for (std::size_t row = 0; row < rows; ++row)
        picks[row * depth + row * 33 % depth] = 1;
    const parameter_map inputs{{"x", argument::from_reals(p.get_parameter_shapes().at("x"), picks)}};
    const std::vector<double> expected = p.compile(make_target("ref")).eval(inputs).at(0).reals();
    for (const char* chip : {"sim:sm_80", "sim:sm_90a", "sim:gfx942"})
        CHECK((p.compile(make_target(chip)).eval(inputs).at(0).reals() == expected));

    std::string code;
    compile_options options;
    options.emit = [&](const std::string&, std::string_view form, std::string_view text) {
        if (form == "asm")
            code += text;
    };
    (void)p.compile(make_target("cuda:sm_90a"), options);
    CHECK((code.find("lop3") != std::string::npos) == in_pairs);
}

} // namespace

TEST_CASE("integer codes are decoded in pairs, to the bit") {
    for (const element_type codes : {uint4_type, int4_type, int2_type, int8_type}) {
        CAPTURE(codes);
        check_weights(product_of(half_type, half_type, codes), true);
    }
    check_weights(product_of(bf16_type, bf16_type, int4_type), true);
}

TEST_CASE("the mixed-input GEMM decodes bytes to the bit") {
    for (const element_type type : {half_type, bf16_type})
        for (const element_type codes : {uint4_type, int4_type})
            check_weights(product_of(type, type, codes, 40), true);
}

TEST_CASE("codes are decoded one by one where pairs would round in another way") {
    check_weights(product_of(half_type, float_type, uint4_type), false);
    check_weights(product_of(bf16_type, bf16_type, int8_type), false);
    check_weights(product_of(half_type, half_type, fp4e2m1_type), false);
}
