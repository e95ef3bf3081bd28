#include "test/verify/table.hpp"

#include <ingot/generate.hpp>

namespace ingot::test {
namespace {

const expr rows = expr::symbol("rows");

/// Generated codes stay near 0. These have all the values of their type.
tensor codes(const graph& g, const dims& sizes, element_type type) {
    const shape s{type, sizes};
    if (is_float(type))
        return g.constant(generate_literal(s));
    integers values(s.elements());
    for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = static_cast<std::int64_t>(i * i * 0x9e3779b1U >> 11U);
    return g.constant(literal{s, values});
}

tensor scales(const graph& g, const dims& sizes) {
    const shape s{float_type, sizes};
    std::vector<double> values(s.elements());
    for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = static_cast<double>(i % 7 + 1) / 64;
    return g.constant(literal{s, values});
}

tensor dequantized(const tensor& x, const tensors& parameters, const integers& block = {}) {
    return x.op("dequantizelinear", {{"block", block}}, parameters);
}

void primitives(const table& t) {
    t.add("quant_dot", {int8_type, uint8_type, fp8e4m3fn_type, fp8e5m2_type},
          [](const graph& g) { return g.input({19, 300}).op("quant_dot", {}, {codes(g, {300, 40}, g.type())}); });
    t.add("quant_dot_by_int8", {uint8_type},
          [](const graph& g) { return (g.input({7, 70}) * 37).op("quant_dot", {}, {codes(g, {70, 40}, int8_type)}); });
    t.add("quant_dot_batch", {int8_type}, [](const graph& g) {
        return g.input({3, rows, 21}).op("quant_dot", {}, {g.input({3, 2, 21}).transpose({0, 2, 1})});
    });
    t.add("quant_dot_beyond_float32", {uint8_type}, [](const graph& g) {
        const tensor x = g.input({2, 1027}) + 239;
        return x.op("quant_dot", {}, {x.transpose({1, 0})});
    });
    // One large term, and then many that a sum of 13 bits would drop.
    const auto uneven_terms = [] {
        std::vector<double> terms(std::size_t{17} * 2048);
        for (std::size_t i = 0; i < terms.size(); ++i)
            terms[i] = i % 2048 == 0 ? 128 : (i % 2048 < 128 ? 0 : 0.125);
        return parameter_map{{"x0", argument::from_reals(shape{fp8e4m3fn_type, {17, 2048}}, terms)}};
    };
    t.add("quant_dot_of_small_terms", {fp8e4m3fn_type},
          [](const graph& g) {
              const tensor x = g.input({17, 2048});
              return x.op("quant_dot", {}, {x.transpose({1, 0})});
          },
          {.get_inputs = uneven_terms});
    t.add("bit_cast", single, [](const graph& g) {
        const auto as = [](const tensor& x, element_type type) { return x.op("bit_cast", {{"target_type", type}}); };
        return tensors{as(g.input({37}), int32_type), as(g.input({37}, half_type) * 2, uint16_type),
                       as(g.input({37}, int4_type), fp4e2m1_type).to(float_type)};
    });
    t.add("unpack", {int4_type, uint2_type, fp4e2m1_type}, [](const graph& g) {
        return (g.input({rows, 19}, uint8_type) * 37).op("unpack", {{"target_type", g.type()}});
    });
    t.add("pad_and_join", {int4_type, fp8e8m0_type}, [](const graph& g) {
        const tensor x = g.input({3, 5}).op("pad", {{"pads", {0, 1, 0, 2}}, {"value", -2.0}});
        return x.op("concat", {}, {codes(g, {40, 8}, g.type())});
    });
}

void both_operands(const table& t) {
    t.add("zero_points", {int8_type, uint8_type}, [](const graph& g) {
        const tensor x = dequantized(g.input({2, rows, 40}), {scales(g, {}), g.input({})});
        return x.dot(dequantized(codes(g, {40, 24}, g.type()), {scales(g, {24}), codes(g, {24}, g.type())}));
    });
    t.add("row_scales", {int8_type, fp8e4m3fn_type}, [](const graph& g) {
        const tensor weights = dequantized(codes(g, {24, 64}, g.type()), {scales(g, {24, 1})});
        return dequantized(g.input({9, 64}), {scales(g, {9, 1})}).dot(weights.transpose({1, 0}));
    });
    for (const std::int64_t group : {1, 2, 4}) {
        t.add(to_text("convolution_of_", group, "_groups"), {uint8_type}, [=](const graph& g) {
            const tensor x = dequantized(g.input({2, 4, 6, 5}), {scales(g, {}), g.input({})});
            const tensor weights = dequantized(codes(g, {8, 4 / group, 3, 2}, int8_type),
                                               {scales(g, {8, 1, 1, 1}), codes(g, {8, 1, 1, 1}, int8_type)});
            return x.op("convolution", {{"padding", {1, 0, 1, 1}}, {"stride", {2, 1}}, {"group", group}}, {weights});
        });
    }
    t.add("convolution", {int8_type, fp8e4m3fn_type}, [](const graph& g) {
        const tensor weights = dequantized(codes(g, {8, 16, 3, 3}, g.type()), {scales(g, {8, 1, 1, 1})});
        return dequantized(g.input({1, 16, 5, 5}), {scales(g, {})}).op("convolution", {{"padding", {1, 1}}}, {weights});
    });
}

/// Constant weights [columns, depth] with a scale for each block, as the right operand.
tensor block_weights(const graph& g, const expr& columns, const expr& depth, const integers& block = {128, 128}) {
    const tensor each = scales(g, {ceil_div(columns, block[0]), ceil_div(depth, block[1])});
    return dequantized(codes(g, {columns, depth}, g.type()), {each}, block).transpose({1, 0});
}

/// An input with a scale for each 128 values of a row.
tensor block_input(const graph& g, const dims& sizes) {
    dims grid = sizes;
    grid.back() = ceil_div(grid.back(), 128);
    return dequantized(g.input(sizes), {g.input(grid, float_type)}, {128});
}

void block_scales(const table& t) {
    const types e4m3{fp8e4m3fn_type};
    t.add("block_scales", {fp8e4m3fn_type, fp8e5m2_type, fp8e4m3fnuz_type},
          [](const graph& g) { return block_input(g, {5, 256}).dot(block_weights(g, 130, 256)); });
    t.add("block_scales_ragged", e4m3,
          [](const graph& g) { return block_input(g, {67, 272}).dot(block_weights(g, 136, 272)); });
    t.add("block_scales_of_odd_depth", e4m3,
          [](const graph& g) { return block_input(g, {9, 131}).dot(block_weights(g, 129, 131)); });
    t.add("block_scales_for_any_rows", e4m3, [](const graph& g) {
        const tensor x = g.input({2, rows, 256}, float_type);
        const tensor each = x.op("quantization_scale", {{"block", {128}}});
        const tensor coded = x.op("quantizelinear", {{"out_type", g.type()}, {"block", {128}}}, {each});
        return dequantized(coded, {each}, {128}).dot(block_weights(g, 264, 256)) + g.input({264}, float_type);
    });
    t.add("block_scales_for_one_row", e4m3,
          [](const graph& g) { return block_input(g, {1, 528}).dot(block_weights(g, 130, 528)); });
    t.add("block_scales_gated_for_few_rows", e4m3, [](const graph& g) {
        const tensor x = block_input(g, {3, 528});
        return x.dot(block_weights(g, 130, 528)) * x.dot(block_weights(g, 130, 528));
    });
    t.add("block_scales_and_a_deep_sum", e4m3,
          [](const graph& g) { return block_input(g, {20, 1152}).dot(block_weights(g, 32, 1152)); });
    t.add("block_scales_gated", e4m3, [](const graph& g) {
        const tensor x = block_input(g, {20, 256});
        return (x.dot(block_weights(g, 144, 256)).op("tanh") * x.dot(block_weights(g, 144, 256, {128, 256})))
            .to(bf16_type);
    });
    t.add("block_scales_by_column", e4m3, [](const graph& g) {
        const tensor weights = dequantized(codes(g, {256, 40}, g.type()), {scales(g, {2, 40}).to(half_type)}, {128, 1});
        return dequantized(g.input({19, 256}), {scales(g, {19, 1}).to(half_type)}).dot(weights);
    });
    t.add("block_scales_of_a_batch", e4m3, [](const graph& g) {
        const tensor weights = dequantized(g.input({2, 192, 256}), {g.input({2, 2, 2}, float_type)}, {128, 128});
        return dequantized(g.input({2, 7, 256}), {scales(g, {})}).dot(weights.slice(1, 96, 160).transpose({0, 2, 1}));
    });
    t.add("block_scales_out_of_step", e4m3,
          [](const graph& g) { return block_input(g, {5, 256}).dot(block_weights(g, 16, 320).slice(0, 64, 320)); });
    t.add("scaled_dot", e4m3, [](const graph& g) {
        const tensors others{g.input({144, 50}), g.input({6, 2}, bf16_type), g.input({2, 3}, float_type)};
        return g.input({6, 144}).op("scaled_dot", {{"column_block", 24}}, others);
    });
}

void weights_alone(const table& t) {
    for (const std::int64_t height : {2, 40}) {
        t.add(to_text("weights_along_columns_for_", height, "_rows"), {int4_type, int8_type}, [=](const graph& g) {
            const tensor weights =
                dequantized(codes(g, {264, 256}, g.type()), {scales(g, {9, 256}).to(half_type)}, {32, 1});
            return g.input({height, 264}, half_type).dot(weights);
        });
    }
    t.add("wide_weights_for_few_rows", {uint4_type, int8_type}, [](const graph& g) {
        const tensor weights = dequantized(codes(g, {256, 256}, g.type()), {scales(g, {256, 2}).to(half_type)}, {128});
        return g.input({3, 256}, half_type).dot(weights.transpose({1, 0}));
    });
    const auto add = [&](const std::string& name, const types& each, const expr& height, const expr& depth) {
        t.add(name, each, [=](const graph& g) {
            const dims grid{24, ceil_div(depth, 32)};
            const tensor weights =
                dequantized(codes(g, {24, depth}, g.type()), {scales(g, grid), codes(g, grid, g.type())}, {32});
            return g.input({height, depth}, float_type).dot(weights.transpose({1, 0}));
        });
    };
    add("weights_for_one_row", {uint4_type, int2_type, fp4e2m1_type, int8_type}, 1, 128);
    add("weights_for_any_rows", {uint4_type}, rows, 128);
    add("weights_of_odd_depth", {int4_type}, 2, 75);
}

/// Enough weights for the matrix-vector kernel, which decodes them in pairs where it can.
void streamed_weights(const table& t) {
    struct layer {
        element_type type = half_type;
        expr rows = 1;
        expr columns = 66;
        expr depth = 1024;
        std::int64_t group = 32;
        bool has_zeros = true;
    };
    const auto weights = [](const graph& g, const layer& it) {
        const dims grid{it.columns, ceil_div(it.depth, it.group)};
        tensors parameters{(scales(g, grid) * 0.37).to(it.type)};
        if (it.has_zeros)
            parameters.push_back(codes(g, grid, g.type()));
        return dequantized(codes(g, {it.columns, it.depth}, g.type()), parameters, {it.group}).transpose({1, 0});
    };
    const auto add = [&](const std::string& name, const types& each, const layer& it) {
        t.add("streamed_" + name, each,
              [=](const graph& g) { return g.input({it.rows, it.depth}, it.type).dot(weights(g, it)); });
    };
    add("for_one_row", {uint4_type, int4_type, uint2_type, int8_type, uint8_type}, {});
    add("in_bf16", {uint4_type, int2_type, int8_type}, {.type = bf16_type, .rows = 2});
    add("in_short_groups", {uint4_type}, {.rows = 3, .columns = 61, .depth = 1104, .group = 16});
    add("in_long_groups", {int4_type}, {.columns = 7, .depth = 9408, .group = 128, .has_zeros = false});
    add("for_any_rows", {uint4_type}, {.rows = rows, .columns = 264, .depth = 256});
    // From sm_80 on, those of 4 bits take a mixed-input GEMM. The other GEMMs' loaders decode the rest.
    add("for_many_rows", {uint4_type, int4_type, int2_type, int8_type}, {.rows = 33, .columns = 21, .depth = 256});
    add("for_many_rows_in_bf16", {uint4_type}, {.type = bf16_type, .rows = 17, .columns = 3, .depth = 80, .group = 16});
    add("mixed_in_bf16", {uint4_type, int4_type}, {.type = bf16_type, .rows = 17, .columns = 72, .depth = 288});
    add("mixed_in_short_groups", {uint4_type}, {.rows = 20, .columns = 130, .depth = 480, .group = 48});
    add("mixed_and_split", {int4_type}, {.rows = 30, .columns = 40, .depth = 4224, .group = 128, .has_zeros = false});
    add("mixed_for_two_tiles", {uint4_type}, {.rows = 70, .columns = 2100, .depth = 64, .group = 64});
    add("mixed_for_many_rows", {uint4_type}, {.rows = 300, .columns = 136, .depth = 384, .group = 128});
    t.add("streamed_mixed_and_gated", {uint4_type}, [=](const graph& g) {
        const tensor x = g.input({24, 1024}, half_type);
        return x.dot(weights(g, {})).op("sigmoid") * x.dot(weights(g, {.group = 64, .has_zeros = false}));
    });
    t.add("streamed_and_gated", {uint4_type}, [=](const graph& g) {
        const tensor x = g.input({1, 1024}, half_type);
        return x.dot(weights(g, {})).op("sigmoid") * x.dot(weights(g, {.group = 64, .has_zeros = false}));
    });
    // MatMulNBits has the middle code as its zero point by default. The other two cannot be decoded in pairs.
    for (const double zero : {8.0, 7.3, 2001.0}) {
        t.add(to_text("streamed_around_", static_cast<int>(zero)), {uint4_type}, [=](const graph& g) {
            const tensor all = codes(g, {64, 1024}, g.type()).to(float_type);
            const tensor scaled = (all - all.number(zero)) * (scales(g, {64, 1}) * 0.01).to(half_type).to(float_type);
            return g.input({1, 1024}, half_type).dot(scaled.to(half_type).transpose({1, 0}));
        });
    }
}

const table quantized_products{"quantized", {primitives, both_operands, block_scales, weights_alone, streamed_weights}};

} // namespace
} // namespace ingot::test
