#include "test/verify/table.hpp"

namespace ingot::test {
namespace {

const expr rows = expr::symbol("rows");
const types codes{fp8e4m3fn_type, fp8e5m2_type, fp8e4m3fnuz_type, fp8e5m2fnuz_type, int8_type};

/// The values and their scales.
tensors quantize(const tensor& x, element_type type, const integers& block) {
    const tensor scale = x.op("quantization_scale", {{"out_type", type}, {"block", block}});
    return {x.op("quantizelinear", {{"out_type", type}, {"block", block}}, {scale}), scale};
}

void dynamic_scales(const table& t) {
    const auto add = [&](const std::string& name, const types& each, const dims& sizes, const integers& block) {
        t.add(name, each, [=](const graph& g) { return quantize(g.input(sizes, bf16_type), g.type(), block); });
    };
    add("vectors", codes, {5, 384}, {128});
    add("tensor", {fp8e4m3fn_type}, {37, 50}, {});
    add("rows", {fp8e4m3fn_type, int8_type}, {3, 5, 1001}, {0});
    add("columns", {fp8e4m3fn_type}, {70, 24}, {0, 1});
    add("blocks", {fp8e4m3fn_type}, {256, 256}, {128, 128});
    add("ragged_vectors", {fp8e4m3fn_type}, {3, 300}, {128});
    add("ragged_blocks", {fp8e4m3fn_type}, {2, 130, 131}, {128, 128});
    add("symbolic_vectors", {fp8e4m3fn_type}, {rows, 256}, {128});
    add("symbolic_blocks", {fp8e4m3fn_type}, {rows, expr::symbol("columns")}, {4, 16});
    t.add("zeros", codes, [](const graph& g) { return quantize(g.input({2, 256}, half_type) * 0, g.type(), {128}); });
    t.add("add_and_norm", {fp8e4m3fn_type}, [](const graph& g) {
        const tensor sum = g.input({5, 520}, float_type) + g.input({5, 520}, float_type);
        tensors results = quantize(sum.op("rms_norm", {}, {g.input({520}, float_type)}), g.type(), {0});
        results.push_back(sum);
        return results;
    });
}

void scales_after_norms(const table& t) {
    const auto add = [&](const std::string& name, element_type type, const dims& sizes, std::int64_t length) {
        t.add("norm_and_groups/" + name, {type}, [=](const graph& g) {
            const tensor sum = g.input(sizes) + g.input(sizes);
            tensors results = quantize(sum.op("rms_norm", {}, {g.input({sizes.back()})}), fp8e4m3fn_type, {length});
            results.push_back(sum);
            return results;
        });
    };
    add("several_rows_in_a_warp", bf16_type, {5, 64}, 16);
    add("one_group", half_type, {3, 128}, 128);
    add("part_of_a_step", bf16_type, {2, 3, 640}, 128);
    add("longest_groups", float_type, {rows, 768}, 256);
    add("wide_elements", double_type, {3, 256}, 128);
    add("long_rows", bf16_type, {2, 20480}, 128);
    add("not_a_power_of_two", half_type, {3, 96}, 48);
    t.add("norm_and_groups/transposed", single, [](const graph& g) {
        return quantize(g.input({64, 40}).transpose({1, 0}).op("layer_norm"), int8_type, {32});
    });
    t.add("norm_and_groups/two_reductions_and_a_sum", single, [](const graph& g) {
        const tensor groups = g.input({3, 96}).softmax().reshape({3, 3, 32});
        const tensor range = groups.reduce("max", {2}) - groups.reduce("min", {2});
        return tensors{range.transpose({1, 0, 2}), (groups / range).reshape({3, 96}).reduce("sum", {1})};
    });
    t.add("norm_and_groups/across_the_runs", single, [](const graph& g) {
        return g.input({3, 512}).softmax().reshape({3, 16, 32}).transpose({0, 2, 1}).reduce("max", {2});
    });
}

void given_scales(const table& t) {
    const auto scales = [](const graph& g, const dims& sizes) { return g.input(sizes, float_type).op("exp") * 0.01; };
    t.add("zero_points", {int8_type, uint8_type, uint16_type}, [=](const graph& g) {
        return g.input({4, 6, 35}, float_type).op("quantizelinear", {}, {scales(g, {6, 1}), g.input({6, 1})});
    });
    t.add("unsaturated", fp8_types, [](const graph& g) {
        const tensor x = g.input({9, 33}, half_type);
        return x.op("quantizelinear", {{"out_type", g.type()}, {"saturate", false}}, {x.number(1e-5)});
    });
    t.add("dequantize_blocks", codes, [=](const graph& g) {
        return g.input({130, 136}).op("dequantizelinear", {{"block", {128, 128}}}, {scales(g, {2, 2}).to(half_type)});
    });
    t.add("dequantize_zero_points", {uint8_type, int32_type}, [=](const graph& g) {
        return g.input({rows, 40}).op("dequantizelinear", {{"block", {16}}}, {scales(g, {rows, 3}), g.input({3})});
    });
}

const table quantization{"quantize", {dynamic_scales, scales_after_norms, given_scales}};

} // namespace
} // namespace ingot::test
