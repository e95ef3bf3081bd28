// Every way to tile a product, on a simulated chip so small that its blocks take several tiles each, and on a card.
#include "src/runtime/device/cuda/indirect_ptx.hpp"
#include "src/runtime/device/device_facts.hpp"
#include "src/runtime/runtime.hpp"
#include "targets/cuda/chips.hpp"
#include "targets/gpu/backend.hpp"
#include "targets/gpu/gemm/mixed_tiling.hpp"
#include "targets/gpu/gemm/mma_tiling.hpp"
#include "targets/gpu/gemm/wgmma_tiling.hpp"
#include "targets/gpu/generators.hpp"
#include "targets/gpu/report/ptxas.hpp"
#include "targets/sim/chips.hpp"

#include <ingot/text.hpp>
#include <ingot/verify.hpp>

#include <doctest/doctest.h>

#include <algorithm>

namespace {

using namespace ingot;
using gpu::wgmma_tiling;

using forced_generator = std::function<expr(const gpu::chip&, codegen::emitter&)>;

/// One tiling for warpgroups, whose stages and buffers it leaves open.
forced_generator with_tiling(const wgmma_tiling& wanted) {
    return [wanted](const gpu::chip& chip, codegen::emitter& body) {
        for (const wgmma_tiling& tile : gpu::wgmma_tilings(chip, gpu::wgmma_problem{chip, body.source()})) {
            wgmma_tiling shape = tile;
            shape.stages = shape.buffers = 0;
            if (shape == wanted)
                return generate_wgmma_gemm(chip, body, tile);
        }
        fail("the tiling ", wanted.name(), " does not suit the product");
    };
}

forced_generator with_tiling(const gpu::mixed_tiling& wanted) {
    return [wanted](const gpu::chip& chip, codegen::emitter& body) {
        for (const gpu::mixed_tiling& tile : gpu::mixed_tilings(chip, gpu::mixed_problem{chip, body.source()}))
            if (tile.rows == wanted.rows && tile.warpgroups == wanted.warpgroups && tile.units == wanted.units &&
                tile.splits == wanted.splits && tile.ways == wanted.ways)
                return generate_mixed_gemm(chip, body, tile);
        fail("the tiling ", wanted.name(), " does not suit the product");
    };
}

/// Builds each product with one generator.
class forced_backend final : public codegen::backend {
public:
    forced_backend(gpu::chip chip, forced_generator generate)
        : chip_(std::move(chip)), usual_(gpu::make_backend(chip_)), generate_(std::move(generate)) {}

    const kernel::machine& machine() const override { return chip_.machine; }
    bool specializes() const override { return true; }

    std::vector<codegen::kernel_plan> plan(const codegen::fused_kernel& source, bool general) const override {
        if (general || source.domain().family() != kernel_family::contract)
            return usual_->plan(source, general);
        return {{.generate = [this](codegen::emitter& body) { return generate_(chip_, body); }}};
    }

    expr generate_with_holes(codegen::emitter& body, const codegen::kernel_plan& plan) const override {
        return usual_->generate_with_holes(body, plan);
    }

private:
    gpu::chip chip_;
    std::unique_ptr<codegen::backend> usual_;
    forced_generator generate_;
};

struct tiled_case {
    std::string lines;
    wgmma_tiling tile;
    symbol_values sizes;
    /// In the place of `tile`.
    std::optional<gpu::mixed_tiling> mixed;

    program parsed() const { return parse_text("ingot 1\nsymbol m 0 1000\nsymbol k 0 1000\n" + lines); }

    runtime::host_program lower(const std::string& family) const {
        gpu::chip chip = family == "sim" ? sim::describe_chip("sm_90a") : cuda::describe_chip("sm_90a");
        chip.nominal_multiprocessors = 2;
        const program fused = parsed().optimize(make_target(family + ":sm_90a"), {.tf32 = true});
        runtime::host_program host = codegen::lower(
            *fused.get_main_module(), forced_backend{chip, mixed ? with_tiling(*mixed) : with_tiling(tile)},
            {.guard_memory = true});
        host.family = family;
        host.chip = chip.name;
        return host;
    }

    std::vector<argument> run(const std::string& family, const parameter_map& inputs) const {
        // A real card has too many multiprocessors for these small products.
        runtime::host_program host = lower(family);
        const auto on_two = [](expr& size) { size = size.substitute(runtime::multiprocessors_symbol(), 2); };
        for (runtime::host_step& step : host.steps) {
            auto* launch = std::get_if<runtime::launch_step>(&step);
            for (std::size_t i = 0; launch != nullptr && i < launch->variants.size(); ++i) {
                on_two(launch->variants[i].grid[0]);
                for (runtime::kernel_argument& argument : launch->variants[i].arguments)
                    if (expr* size = std::get_if<expr>(&argument))
                        on_two(*size);
            }
        }
        return runtime::make_executable(std::move(host)).create_session().run(inputs);
    }
};

std::string input(const std::string& name, const std::string& shape) {
    return name + " = @param \"" + name + "\" : " + shape + "\n";
}

/// Leaves `p`, the product of `a` and `b`. An operand that is `turned` lies transposed in memory.
std::string product(const std::string& type, const std::string& m, int n, const std::string& k,
                    bool left_turned = false, bool right_turned = true) {
    const auto operand = [&](const std::string& name, const std::string& rows, const std::string& columns,
                             bool turned) {
        return turned ? input(name + "t", to_text(type, "[", columns, ", ", rows, "]")) +
                            to_text(name, " = transpose{permutation=[1, 0]}(", name, "t)\n")
                      : input(name, to_text(type, "[", rows, ", ", columns, "]"));
    };
    return operand("a", m, k, left_turned) + operand("b", k, to_text(n), right_turned) + "p = dot(a, b)\n";
}

std::string with_bias(const std::string& type, const std::string& m, int n) {
    return input("c", to_text(type, "[", n, "]")) +
           to_text("w = multibroadcast{out_lens=[", m, ", ", n, "]}(c)\ns = add(p, w)\ny = relu(s)\n@return(y)");
}

std::string with_residual(const std::string& type, const std::string& m, int n) {
    return input("r", to_text(type, "[", m, ", ", n, "]")) + "y = add(p, r)\n@return(y)";
}

std::string convolution(int channels, const std::string& type = "half") {
    return input("x", to_text(type, "[2, 9, 10, ", channels, "]")) +
           input("f", to_text(type, "[40, 3, 3, ", channels, "]")) +
           "a = transpose{permutation=[0, 3, 1, 2]}(x)\nb = transpose{permutation=[0, 3, 1, 2]}(f)\n"
           "p = convolution{padding=[1, 1, 1, 1], stride=[1, 1], dilation=[1, 1], group=1}(a, b)\n"
           "y = transpose{permutation=[0, 2, 3, 1]}(p)\n@return(y)";
}

std::string quantized(const std::string& type, int m, int n, int k) {
    std::string lines = product(type, to_text(m), n, to_text(k));
    return lines.insert(lines.rfind("dot("), "quant_");
}

/// Leaves `name`, the product of `a` and weights that have a scale for each block.
std::string times_blocks(const std::string& name, int n, int k, int column_block) {
    return input(name + "w", to_text("fp8e4m3fn[", n, ", ", k, "]")) +
           input(name + "s", to_text("float[", ceil_div(n, column_block), ", ", ceil_div(k, 128), "]")) +
           to_text(name, "d = dequantizelinear{block=[", column_block, ", 128]}(", name, "w, ", name, "s)\n", name,
                   "t = transpose{permutation=[1, 0]}(", name, "d)\n", name, " = dot(a, ", name, "t)\n");
}

std::string block_scaled(int m, int n, int k, int column_block = 128) {
    return input("x", to_text("fp8e4m3fn[", m, ", ", k, "]")) +
           input("xs", to_text("float[", m, ", ", ceil_div(k, 128), "]")) +
           "a = dequantizelinear{block=[128]}(x, xs)\n" + times_blocks("p", n, k, column_block);
}

/// The weights are codes of 4 bits, with a scale for each 32 of the depth.
std::string decoded(const std::string& type, const std::string& m, int n, int k) {
    return input("a", to_text(type, "[", m, ", ", k, "]")) + input("bytes", to_text("uint8[", n, ", ", k / 2, "]")) +
           input("scales", to_text(type, "[", n, ", ", ceil_div(k, 32), "]")) +
           "codes = unpack{target_type=int4_type}(bytes)\nd = dequantizelinear{block=[32]}(codes, scales)\n"
           "b = transpose{permutation=[1, 0]}(d)\np = dot(a, b)\n";
}

/// The same with weights that are rounded to int8.
std::string rounded(int m, int n, int k) {
    return input("a", to_text("int8[", m, ", ", k, "]")) + input("bytes", to_text("uint8[", n, ", ", k / 2, "]")) +
           input("scales", to_text("half[", n, ", ", ceil_div(k, 32), "]")) +
           "codes = unpack{target_type=int4_type}(bytes)\nwide = convert{target_type=float_type}(scales)\n"
           "d = dequantizelinear{block=[32]}(codes, wide)\none = @literal float[] {1}\n"
           "q = quantizelinear{out_type=int8_type}(d, one)\nb = transpose{permutation=[1, 0]}(q)\np = quant_dot(a, "
           "b)\n";
}

std::string gated(bool right_turned) {
    return product("bf16", "140", 72, "136", false, right_turned) +
           (right_turned ? input("ut", "bf16[72, 136]") + "u = transpose{permutation=[1, 0]}(ut)\n"
                         : input("u", "bf16[136, 72]")) +
           "q = dot(a, u)\ns = sigmoid(p)\ny = mul(s, q)\n";
}

std::vector<tiled_case> tiled_cases() {
    const std::string plain = "@return(p)";
    const std::string decoded_dual = decoded("half", "40", 136, 544) + input("more", "uint8[136, 272]") +
                                     input("each", "half[136, 1]") +
                                     "c2 = unpack{target_type=uint4_type}(more)\nd2 = dequantizelinear(c2, each)\n"
                                     "u = transpose{permutation=[1, 0]}(d2)\nq = dot(a, u)\ny = sub(p, q)\n";
    return {
        {product("bf16", "300", 264, "136") + with_bias("bf16", "300", 264), {128, 256, 2, 1, 2, 1}},
        {product("half", "264", 200, "72", true, false) + with_residual("half", "264", 200), {256, 128, 2, 1, 1, 2}},
        {product("half", "600", 136, "200", false, false) + with_bias("half", "600", 136), {128, 192, 1, 2, 2, 1}},
        {product("half", "330", 72, "264") + with_residual("half", "330", 72), {64, 128, 1, 2}},
        {product("half", "130", 104, "72", false, false) + plain, {128, 96, 2, 1, 2, 1}},
        {product("bf16", "140", 152, "72") + with_bias("bf16", "140", 152), {128, 144, 2, 1, 2, 1}},
        {product("half", "140", 168, "72", false, false) + with_residual("half", "140", 168), {128, 160, 2, 1, 1, 2}},
        {product("half", "140", 216, "72") + with_residual("half", "140", 216), {128, 208, 2, 1}},
        {product("half", "70", 37, "900") + plain, {64, 16, 1, 1}},
        {product("bf16", "70", 40, "520", false, false) + with_bias("bf16", "70", 40), {64, 32, 1, 1, 1, 1, 4}},
        {product("half", "100", 64, "1024") + with_residual("half", "100", 64), {128, 64, 2, 1, 1, 1, 8}},
        {product("half", "70", 36, "76", false, false) + plain, {64, 32, 1, 1}},
        {product("half", "70", 48, "64") + "y = convert{target_type=float_type}(p)\n@return(y)", {64, 32, 1, 1}},
        {product("half", "70", 48, "64") + "y = transpose{permutation=[1, 0]}(p)\n@return(y, p)", {64, 64, 1, 1}},
        {product("half", "m", 40, "k") + plain, {64, 128, 1, 2}, {{"m", 333}, {"k", 72}}},
        {product("half", "m", 40, "k") + with_bias("half", "m", 40), {64, 32, 1, 1, 1, 1, 2}, {{"m", 9}, {"k", 8}}},
        {product("half", "m", 40, "k") + plain, {64, 32, 1, 1, 2, 1}, {{"m", 9}, {"k", 0}}},
        {input("x", "half[2, 70, 3, 24]") + input("b", "half[2, 3, 24, 40]") +
             "a = transpose{permutation=[0, 2, 1, 3]}(x)\np = dot(a, b)\n"
             "y = transpose{permutation=[0, 2, 1, 3]}(p)\n@return(y)",
         {64, 64, 1, 1}},
        {quantized("int8", 140, 48, 272) + plain, {128, 256, 2, 1, 2, 1}},
        {quantized("uint8", 70, 40, 528) + plain, {64, 32, 1, 1, 1, 1, 2}},
        {quantized("fp8e4m3fn", 300, 72, 272) + "y = convert{target_type=bf16_type}(p)\n@return(y)", {256, 128, 2, 1}},
        {quantized("fp8e5m2", 300, 72, 144) + "y = convert{target_type=fp8e5m2_type}(p)\n@return(y)", {128, 64, 1, 2}},
        {product("half", "70", 48, "64") + "y = convert{target_type=fp8e4m3fn_type}(p)\n@return(y)", {64, 64, 1, 1}},
        {block_scaled(260, 136, 272) + "y = convert{target_type=bf16_type}(p)\n@return(y)", {256, 128, 2, 1, 1, 2}},
        {block_scaled(70, 264, 256) + plain, {128, 96, 2, 1}},
        {block_scaled(140, 40, 256, 1) + plain, {64, 64, 1, 1}},
        {block_scaled(70, 40, 528) + plain, {64, 32, 1, 1, 1, 1, 2}},
        {block_scaled(70, 136, 256) + times_blocks("q", 136, 256, 128) + "y = mul(p, q)\n@return(y)", {128, 128, 2, 1}},
        {decoded("half", "260", 136, 160) + with_bias("half", "260", 136), {256, 128, 2, 1, 1, 2}},
        {decoded("bf16", "m", 40, 288) + plain, {64, 32, 1, 1, 1, 1, 2}, {{"m", 70}}},
        {decoded("half", "70", 40, 512) + plain, {64, 32, 1, 1}},
        {decoded("half", "70", 40, 120) + "d2 = neg(d)\nu = transpose{permutation=[1, 0]}(d2)\nq = dot(a, u)\n" +
             "y = mul(p, q)\n@return(y)",
         {64, 64, 1, 1}},
        {decoded("half", "m", 200, 2336) + with_bias("half", "m", 200), {}, {{"m", 19}}, {{16, 1, 1, 1}}},
        {decoded("bf16", "20", 72, 4128) + plain, {}, {}, {{16, 1, 2, 8}}},
        {decoded("half", "70", 130, 1056) + with_residual("half", "70", 130), {}, {}, {{64, 2, 1, 4}}},
        {decoded("half", "270", 136, 160) + with_residual("half", "270", 136), {}, {}, {{256, 2, 1, 1}}},
        {decoded("bf16", "130", 264, 96) + "y = transpose{permutation=[1, 0]}(p)\n@return(y, p)",
         {},
         {},
         {{128, 2, 2, 1}}},
        {decoded("half", "97", 40, 544) + plain, {}, {}, {{96, 2, 1, 2}}},
        {decoded("half", "19", 70, 1312) + with_bias("half", "19", 70), {}, {}, {{16, 1, 1, 2, 4}}},
        {decoded("bf16", "60", 72, 1056) + plain, {}, {}, {{64, 1, 1, 2, 2}}},
        {quantized("int8", 300, 264, 48) + input("r", "int8[300, 264]") +
             "w = convert{target_type=int32_type}(r)\ny = add(p, w)\n@return(y)",
         {128, 256, 2, 1}},
        {rounded(260, 136, 416) + plain, {}, {}, {{256, 2, 1, 1}}},
        {rounded(20, 70, 1056) + plain, {}, {}, {{32, 1, 1, 2}}},
        {decoded_dual + "@return(y)", {}, {}, {{32, 2, 2, 2}}},
        {decoded_dual + "@return(y)", {}, {}, {{128, 2, 2, 1}}},
        {product("float", "70", 40, "100") + plain, {128, 64, 2, 1}},
        {gated(true) + "@return(y)", {128, 256, 2, 1, 2, 1}},
        {gated(false) + "@return(y, q)", {128, 96, 2, 1}},
        {convolution(24), {128, 64, 1, 2, 2, 1}},
        {convolution(24, "float"), {256, 64, 2, 1}},
        {convolution(12, "float"), {64, 64, 1, 1, 1, 1, 2}},
        {convolution(8, "float"), {128, 64, 1, 2}},
        {convolution(4), {128, 64, 2, 1}},
        {convolution(32), {64, 32, 1, 1, 1, 1, 2}},
    };
}

void check_tilings(const std::string& family) {
    for (const tiled_case& each : tiled_cases()) {
        INFO((each.mixed ? each.mixed->name() : each.tile.name()), "\n", each.lines);
        const bool is_tf32 = each.lines.find(": float[") != std::string::npos;
        const program p = each.parsed();
        const parameter_map inputs = generate_inputs(p, {.preferred_sizes = each.sizes}).values;
        verify_report report;
        CHECK_NOTHROW(report = compare_with_ref(p, inputs, each.run(family, inputs), {.compile = {.tf32 = is_tf32}}));
        CHECK_MESSAGE(report.passed(), to_text(report));
    }
}

TEST_CASE("warpgroups give the right product with each kind of tiling") { check_tilings("sim"); }

TEST_CASE("warpgroups give the right product on a card" * doctest::skip(runtime::probe_gpu("cuda").chip != "sm_90a")) {
    check_tilings("cuda");
}

/// Builds the product with the first tiling whose name has all of those parts, and runs it in the simulator.
void check_mma_tiling(const std::string& name, const std::string& text, const std::vector<std::string>& parts) {
    INFO(name, ", ", to_text(parts), "\n", text);
    const program p = parse_text(text);
    const program fused = p.optimize(make_target("sim:" + name));
    const parameter_map inputs = generate_inputs(p).values;
    const auto generate = [&](const gpu::chip& target, codegen::emitter& body) {
        for (const gpu::mma_tiling& tiling : mma_tilings(target, {target, body.source()}))
            if (std::ranges::all_of(
                    parts, [&](const std::string& part) { return tiling.name().find(part) != std::string::npos; }))
                return generate_mma_gemm(target, body, tiling);
        fail("no such tiling suits the product");
    };
    runtime::host_program host = codegen::lower(
        *fused.get_main_module(), forced_backend{sim::describe_chip(name), generate}, {.guard_memory = true});
    host.family = "sim";
    host.chip = name;
    const verify_report report =
        compare_with_ref(p, inputs, runtime::make_executable(std::move(host)).create_session().run(inputs));
    CHECK_MESSAGE(report.passed(), to_text(report));
}

TEST_CASE("AMD's largest tiles give the right product, whichever way the operands lie") {
    for (const bool is_k_major : {true, false}) {
        const std::string text = product("half", "264", 136, "200", !is_k_major, is_k_major);
        for (const char* name : {"gfx942", "gfx950"})
            for (const char* tile : {"256x256x", "256x128x"})
                check_mma_tiling(name, text, {tile, "pingpong"});
        for (const char* name : {"gfx942", "gfx950", "gfx1100", "gfx1201"})
            for (const char* tile : {"128x256x", "128x128x"})
                check_mma_tiling(name, text, {tile});
    }
    for (const char* name : {"gfx942", "gfx950"}) {
        check_mma_tiling(name, product("bf16", "200", 136, "200", false, false), {"192x256x"});
        check_mma_tiling(name, product("half", "136", 200, "200"), {"256x192x"});
    }
    check_mma_tiling("gfx950", product("half", "136", 200, "200", true, false), {"192x192x"});
}

TEST_CASE("a deep ring of loads to LDS gives the right product, wherever in the ring K ends") {
    for (const char* k : {"264", "384", "440", "512"}) {
        check_mma_tiling("gfx950", product("half", "40", 72, k), {"64x64x64", "stages4"});
        check_mma_tiling("gfx950", product("half", "136", 72, k, false, false), {"256x128x64", "stages3", "pingpong"});
    }
}

TEST_CASE("32x32 MFMA gives the right product") {
    for (const char* name : {"gfx908", "gfx90a", "gfx942", "gfx950"}) {
        check_mma_tiling(name, product("half", "72", 40, "200") + with_bias("half", "72", 40), {"64x64x", "mfma32"});
        check_mma_tiling(name, product("bf16", "40", 40, "136", true, false), {"32x32x", "mfma32"});
    }
    for (const char* name : {"gfx942", "gfx950"})
        check_mma_tiling(name, product("half", "136", 136, "200", false, false), {"256x128x", "mfma32", "pingpong"});
}

TEST_CASE("tuning times the candidates, and builds one that gives the right product") {
    const program p = tiled_case{product("half", "24", 16, "32") + "@return(p)"}.parsed();
    verify_options options{.compile = {.exhaustive_tune = true}};
    std::string table;
    options.compile.emit = [&](const std::string&, std::string_view form, std::string_view contents) {
        table += form == "tuning" ? contents : "";
    };
    CHECK(verify(p, make_target("sim:sm_80"), generate_inputs(p).values, options).passed());
    CHECK(std::ranges::count(table, '\n') > 2);
    if (runtime::probe_gpu("hip").chip.empty())
        CHECK_THROWS_WITH(static_cast<void>(p.compile(make_target("hip:gfx942"), options.compile)),
                          doctest::Contains("cannot tune"));
}

TEST_CASE("every number of rows has exactly one tiling, and the tiles grow with the rows") {
    const program p = parse_text(R"(x = @param "x" : half[rows, 768]  w = @param "w" : half[768, 768]  y = dot(x, w))");
    const program kernels = p.optimize(make_target("cuda:sm_90a"));
    const module& m = *kernels.get_main_module();
    const std::vector<instruction_ref> all = m.instructions();
    const codegen::fused_kernel source{*std::ranges::find(all, "fused", &instruction::name), buffer_map{m}};
    const gpu::chip chip = cuda::describe_chip("sm_90a");
    const std::vector<codegen::kernel_plan> plans = gpu::plan_gemm(chip, source, false);
    CHECK(plans.size() <= 10);
    const auto tile_rows = [&](std::int64_t rows) {
        const auto holds = [&](const codegen::kernel_plan& it) { return it.guard.evaluate({{"rows", rows}}) == 1; };
        REQUIRE(std::count_if(plans.begin(), plans.end() - 1, holds) <= 1);
        return std::stoi(std::ranges::find_if(plans, holds)->candidates.front().name);
    };
    for (std::int64_t rows = 0; rows < 300000; rows += 1 + rows / 16)
        CHECK(tile_rows(rows) >= 64);
    CHECK(tile_rows(100) == 64);
    CHECK(tile_rows(50000) >= 128);
}

runtime::host_program lowered_for_hopper(const std::string& text, const std::string& family) {
    const program fused = parse_text(text).optimize(make_target(family + ":sm_90a"));
    const gpu::chip chip = family == "sim" ? sim::describe_chip("sm_90a") : cuda::describe_chip("sm_90a");
    runtime::host_program host =
        codegen::lower(*fused.get_main_module(), *gpu::make_backend(chip), {.guard_memory = true});
    host.family = family;
    host.chip = chip.name;
    return host;
}

std::vector<runtime::launch_variant>& first_variants(runtime::host_program& host) {
    return std::get<runtime::launch_step>(host.steps.front()).variants;
}

/// Runs small tensors through the variant with 64-bit indices.
void check_huge_variants(const std::string& family) {
    const std::string window =
        input("x", "half[m, 5, 6, 24]") + input("f", "half[72, 3, 3, 24]") +
        "a = transpose{permutation=[0, 3, 1, 2]}(x)\nb = transpose{permutation=[0, 3, 1, 2]}(f)\n"
        "p = convolution{padding=[1, 1, 1, 1], stride=[1, 1], dilation=[1, 1], group=1}(a, b)\n"
        "y = transpose{permutation=[0, 2, 3, 1]}(p)\n@return(y)";
    for (const auto& [text, rows] : {std::pair{product("half", "m", 136, "72") + with_bias("half", "m", 136), 300},
                                     {product("bf16", "m", 64, "200") + with_residual("bf16", "m", 64), 140},
                                     {window, 9}}) {
        INFO(text);
        runtime::host_program host = lowered_for_hopper(text, family);
        std::vector<runtime::launch_variant>& variants = first_variants(host);
        variants.erase(variants.begin(), variants.end() - 1);
        CHECK(variants.front().guard.evaluate({{"m", 1 << 26}}) == 1);
        CHECK(variants.front().guard.evaluate({{"m", std::int64_t{1} << 31}}) == 0);
        CHECK(!host.binaries[variants.front().binary].tensor_maps.empty());
        const program p = parse_text(text);
        const parameter_map inputs = generate_inputs(p, {.preferred_sizes = {{"m", rows}}}).values;
        const verify_report report =
            compare_with_ref(p, inputs, runtime::make_executable(std::move(host)).create_session().run(inputs));
        CHECK_MESSAGE(report.passed(), to_text(report));
    }
}

TEST_CASE("warpgroups take a layer whose tensors are huge") { check_huge_variants("sim"); }

TEST_CASE("warpgroups take a huge layer on a card" * doctest::skip(runtime::probe_gpu("cuda").chip != "sm_90a")) {
    check_huge_variants("cuda");
}

TEST_CASE("a product gets fewer variants as a small part of a program, and none for rows that it cannot have") {
    const auto count_variants = [](const std::string& text) {
        runtime::host_program host = lowered_for_hopper(text, "cuda");
        return first_variants(host).size();
    };
    const std::string layer = product("half", "m", 256, "256");
    std::string longer = layer + "y0 = softmax{axis=1}(p)\n";
    for (int i = 1; i <= 80; ++i)
        longer += to_text("y", i, " = softmax{axis=", i % 2, "}(y", i - 1, ")\n");
    CHECK(count_variants(longer + "@return(y80)") < count_variants(layer + "@return(p)"));

    runtime::host_program images =
        lowered_for_hopper(input("x", "half[m, 49, 256]") + input("b", "half[256, 256]") +
                               "a = reshape{dims=[49 * m, 256]}(x)\np = dot(a, b)\n@return(p)",
                           "cuda");
    for (const runtime::launch_variant& each : first_variants(images))
        CHECK(!images.binaries[each.binary].tensor_maps.empty());
}

std::string passed_for(const char* chip, const std::string& lines) {
    return to_text(tiled_case{lines}.parsed().optimize(make_target(chip)));
}

std::size_t kernels_for(const char* chip, const std::string& lines) {
    const program fused = tiled_case{lines}.parsed().optimize(make_target(chip));
    return std::ranges::count(fused.get_main_module()->instructions(), "fused", &instruction::name);
}

TEST_CASE("two products share a kernel only if their results meet, and the second can begin with the first") {
    CHECK(kernels_for("cuda:sm_90a", gated(true) + "@return(y)") == 1);
    CHECK(kernels_for("cuda:sm_80", gated(true) + "@return(y)") == 1);
    CHECK(kernels_for("cpu", gated(true) + "@return(y)") == 2);
    CHECK(kernels_for("cuda:sm_90a", gated(true) + "@return(s, q)") == 2);
    CHECK(kernels_for("cuda:sm_90a", product("half", "32", 32, "32") + "q = dot(a, p)\ny = mul(p, q)\n@return(y)") ==
          2);
}

TEST_CASE("only a convolution whose channels do not come in pieces has its operands copied") {
    const auto copies = [](const char* chip, const std::string& lines) {
        return passed_for(chip, lines).find("stored_transpose") != std::string::npos;
    };
    const auto channels_first = [](const std::string& type) {
        return input("a", type + "[1, 16, 9, 9]") + input("b", type + "[16, 16, 3, 3]") +
               "p = convolution(a, b)\n@return(p)";
    };
    CHECK(copies("cuda:sm_90a", convolution(11)));
    CHECK(copies("hip:gfx942", channels_first("half")));
    CHECK_FALSE(copies("cuda:sm_90a", convolution(8)));
    CHECK(copies("cuda:sm_90a", channels_first("float")));
    CHECK_FALSE(copies("cuda:sm_86", channels_first("float")));
    CHECK_FALSE(copies("cpu", convolution(11)));
}

TEST_CASE("NVIDIA's assembler takes the runtime's own kernel" * doctest::skip(!gpu::has_ptxas("sm_90a"))) {
    CHECK(gpu::run_ptxas(runtime::line_writer_ptx(true), "sm_90a").is_accepted);
    CHECK(gpu::run_ptxas(runtime::line_writer_ptx(false), "sm_80").is_accepted);
}

TEST_CASE("NVIDIA's assembler neither spills, nor serialises products, nor drops a change of registers" *
          doctest::skip(!gpu::has_ptxas("sm_90a"))) {
    for (const tiled_case& each : tiled_cases()) {
        const std::string ptx = each.lower("cuda").binaries.front().code;
        const gpu::ptxas_report report = gpu::run_ptxas(ptx, "sm_90a");
        INFO(each.tile.name(), "\n", each.lines, "\n", report.text);
        CHECK((report.is_accepted && report.spilled_bytes == 0 && !report.complains));
        // With fewer, the consumers would wait for their registers for ever.
        CHECK((ptx.find("setmaxnreg") == std::string::npos || report.registers == 168));
    }
}

} // namespace
