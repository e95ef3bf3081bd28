// The shapes that the direct convolutions only take for large tensors, on small ones; and which kernels are chosen.
#include "src/runtime/runtime.hpp"
#include "targets/gpu/backend.hpp"
#include "targets/gpu/conv/halo_tiling.hpp"
#include "targets/gpu/conv/stem_tiling.hpp"
#include "targets/gpu/generators.hpp"
#include "targets/gpu/reduce/window_patch.hpp"
#include "targets/sim/chips.hpp"
#include "targets/sim/device.hpp"

#include <ingot/builder.hpp>
#include <ingot/generate.hpp>
#include <ingot/text.hpp>
#include <ingot/verify.hpp>

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

namespace {

using namespace ingot;

using generator = std::function<expr(const gpu::chip&, codegen::emitter&)>;

/// Builds every kernel with one generator, for a chip of two multiprocessors.
struct one_generator final : codegen::backend {
    one_generator(const std::string& name, generator only) : chip(sim::describe_chip(name)), generate(std::move(only)) {
        chip.nominal_multiprocessors = 2;
    }

    const kernel::machine& machine() const override { return chip.machine; }
    bool specializes() const override { return true; }
    std::vector<codegen::kernel_plan> plan(const codegen::fused_kernel&, bool) const override {
        return {{.generate = std::bind_front(generate, chip)}};
    }
    expr generate_with_holes(codegen::emitter& body, const codegen::kernel_plan& plan) const override {
        return gpu::generate_with_holes(chip, body, plan.generate);
    }

    gpu::chip chip;
    generator generate;
};

std::vector<argument> run_with(const std::string& chip, const generator& generate, const program& p,
                               const parameter_map& inputs) {
    const program fused = p.optimize(make_target("sim:" + chip));
    runtime::host_program host =
        codegen::lower(*fused.get_main_module(), one_generator{chip, generate}, {.guard_memory = true});
    host.family = "sim";
    host.chip = chip;
    const int small_card = sim::add_device({.multiprocessors = 2});
    return runtime::make_executable(std::move(host)).create_session({.device = small_card}).run(inputs);
}

void check_with(const std::string& chip, const generator& generate, const program& p) {
    const parameter_map inputs = generate_inputs(p).values;
    const verify_report report = compare_with_ref(p, inputs, run_with(chip, generate, p, inputs));
    CHECK_MESSAGE(report.passed(), chip, "\n", to_text(p), to_text(report));
}

generator with_patch(const gpu::window_patch& patch) {
    return [patch](const gpu::chip& chip, codegen::emitter& body) {
        return generate_window_reduce(chip, body, gpu::window_problem::of(body.source()).value(), patch);
    };
}

generator with_tiling(const gpu::stem_tiling& tile) {
    return [tile](const gpu::chip& chip, codegen::emitter& body) {
        return generate_stem(chip, body, gpu::stem_problem::of(chip, body.source()).value(), tile);
    };
}

/// An image of these sizes is channels-last if `is_last`, and so is the result.
program convolution(const std::vector<expr>& image, const std::vector<expr>& filters, const attributes& values,
                    bool is_last = true, element_type type = half_type) {
    program p;
    module& m = *p.get_main_module();
    builder b{m};
    instruction_ref x = m.add_parameter("x", shape{type, image});
    std::vector<std::int64_t> order = identity_permutation(image.size());
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
    x = b.convert(is_last ? b.transpose(x, order) : x, half_type);
    x = b.add(make_op("convolution", values), x, b.constant(generate_literal(shape{half_type, filters})));
    m.add_return({b.transpose(x, inverse_permutation(order))});
    return p;
}

TEST_CASE("each kind of patch gives the right depthwise convolution") {
    const program same = convolution({2, 9, 11, 8}, {8, 1, 3, 3}, {{"padding", {1, 1}}, {"group", 8}});
    const program uneven =
        convolution({1, 12, 17, 4}, {8, 1, 3, 4},
                    {{"padding", {2, 0, 1, 3}}, {"stride", {1, 2}}, {"dilation", {2, 1}}, {"group", 4}});
    for (const gpu::window_patch& patch :
         {gpu::window_patch{4, 2, 4}, {3, 1, 8}, {2, 7, 2}, {1, 4, 4, 1}, {2, 3, 1, 1}}) {
        INFO(patch.name());
        check_with("sm_80", with_patch(patch), same);
        check_with("gfx942", with_patch(patch), uneven);
    }
}

TEST_CASE("blocks that take several tiles of an image give the right convolution on each matrix instruction") {
    const program p = convolution({2, 3, 19, 37}, {40, 3, 5, 3}, {{"padding", {2, 1}}, {"stride", {2, 2}}}, false);
    for (const char* chip : {"sm_75", "sm_90a", "gfx942", "gfx950", "gfx1100", "gfx1201"})
        check_with(chip, with_tiling({4, 16, 2, 2, 1, 2, 2}), p);
    check_with("sm_80", with_tiling({8, 8, 4, 2, 1, 2, 1}), p);
    check_with("sm_80", with_tiling({2, 32, 1, 4, 3, 1, 1}), p);
}

TEST_CASE("an infinite pixel reaches only the windows that hold it") {
    const program p = convolution({1, 6, 8, 3}, {16, 3, 3, 3}, {});
    std::vector<double> pixels(std::size_t{6} * 8 * 3, 1);
    pixels[((3 * 8) + 4) * 3] = HUGE_VAL;
    const parameter_map inputs{{"x", literal{shape{half_type, {1, 6, 8, 3}}, pixels}.get_argument()}};
    const std::vector<double> results = run_with("sm_80", with_tiling({4, 8, 1, 4}), p, inputs).at(0).reals();
    const std::vector<double> wanted = p.compile(make_target("ref")).create_session().run(inputs).at(0).reals();
    for (std::size_t i = 0; i < results.size(); ++i)
        CHECK((std::isinf(wanted[i]) ? results[i] == wanted[i] : std::isnan(results[i]) == std::isnan(wanted[i])));
}

/// Two sides of one warpgroup play ping-pong, or two warpgroups split the tile.
generator with_halo(const gpu::cell& positions, int filters, const gpu::cell& taps, int depth, int sides = 2) {
    const gpu::wgmma_tiling product{
        .m = positions.row * positions.column, .n = filters, .warpgroups = 3 - sides, .ping_pong = sides, .stages = 3};
    return [=](const gpu::chip& chip, codegen::emitter& body) {
        return generate_halo(chip, body, gpu::halo_problem::of(chip, body.source()).value(),
                             {product, positions, taps, depth});
    };
}

TEST_CASE("each kind of tile with a halo gives the right convolution") {
    const program same = convolution({2, 19, 21, 40}, {24, 40, 3, 3}, {{"padding", {1, 1}}});
    check_with("sm_90a", with_halo({16, 16}, 32, {3, 3}, 32), same);
    check_with("sm_90a", with_halo({16, 8}, 16, {1, 3}, 64, 1), same);
    check_with("sm_90a", with_halo({8, 32}, 8, {3, 3}, 16, 1), same);
    const program uneven =
        convolution({1, 7, 150, 16}, {3, 16, 2, 4}, {{"padding", {2, 0, 1, 3}}, {"dilation", {2, 3}}});
    check_with("sm_90a", with_halo({1, 128}, 8, {1, 2}, 16), uneven);
    check_with("sm_90a", with_halo({8, 16}, 8, {2, 4}, 16), uneven);
    check_with("sm_90a", with_halo({8, 8}, 16, {3, 3}, 16),
               convolution({2, 9, 10, 24}, {48, 8, 3, 3}, {{"padding", {1, 1}}, {"group", 3}}));
}

TEST_CASE("tiles with a halo take one axis and three") {
    check_with(
        "sm_90a", with_halo({1, 128}, 16, {1, 3}, 32, 1),
        convolution({2, 200, 24}, {16, 24, 6}, {{"padding", {5, 4}}, {"dilation", std::vector<std::int64_t>{2}}}));
    check_with("sm_90a", with_halo({8, 16}, 16, {3, 3}, 16),
               convolution({1, 5, 9, 10, 16}, {16, 16, 3, 3, 3}, {{"padding", {1, 1, 1}}, {"stride", {2, 1, 1}}}));
}

bool takes_halo(const program& p, const std::string& chip = "sm_90a") {
    const program fused = p.optimize(make_target("sim:" + chip));
    const std::vector<instruction_ref> all = fused.get_main_module()->instructions();
    const codegen::fused_kernel source{*std::ranges::find(all, "fused", &instruction::name),
                                       buffer_map{*fused.get_main_module()}};
    const gpu::chip target = sim::describe_chip(chip);
    return with_halo_plan(target, source, plan_gemm(target, source, false))
        .at(0)
        .candidates.at(0)
        .name.starts_with("halo");
}

TEST_CASE("a halo is staged for narrow convolutions of large pictures, and only where it can be") {
    const std::vector<expr> picture{1, 256, 256, 32};
    const program narrow = convolution(picture, {32, 32, 3, 3}, {{"padding", {1, 1}}});
    CHECK(takes_halo(narrow));
    CHECK_FALSE(takes_halo(narrow, "sm_80"));
    CHECK_FALSE(takes_halo(convolution(picture, {32, 32, 3, 3}, {{"stride", {1, 2}}})));
    CHECK_FALSE(takes_halo(convolution(picture, {32, 32, 3, 3}, {{"stride", {2, 1}}})));
    CHECK_FALSE(takes_halo(convolution(picture, {32, 32, 1, 1}, {})));
    CHECK_FALSE(takes_halo(convolution({1, 256, 256, 12}, {32, 12, 3, 3}, {})));
    CHECK_FALSE(takes_halo(convolution({1, 7, 7, 512}, {512, 512, 3, 3}, {{"padding", {1, 1}}})));
}

/// The fused program's text, if it is one kernel.
std::string only_kernel(const program& p) {
    const program fused = p.optimize(make_target("cuda:sm_90a"));
    const auto kernels = std::ranges::count(fused.get_main_module()->instructions(), "fused", &instruction::name);
    return kernels == 1 ? to_text(fused) : "";
}

TEST_CASE("a first layer is one launch, unless its filters are too large for registers") {
    const attributes halving{{"padding", {3, 3}}, {"stride", {2, 2}}};
    const auto is_direct = [](const program& p) {
        return only_kernel(p).find("staged_transpose") != std::string::npos;
    };
    CHECK(is_direct(convolution({1, 64, 64, 3}, {64, 3, 7, 7}, halving)));
    CHECK(is_direct(convolution({1, 3, 64, 64}, {64, 3, 7, 7}, halving, false, float_type)));
    CHECK(only_kernel(convolution({1, 3, 64, 64}, {16, 3, 15, 15}, halving, false)).empty());
    CHECK_FALSE(is_direct(convolution({1, 64, 64, 8}, {16, 8, 3, 3}, halving)));
    CHECK_FALSE(is_direct(convolution({1, 64, 64, 6}, {16, 3, 3, 3}, {{"group", 2}})));
}

TEST_CASE("patches whose lines are aligned are a plain product, with no copy") {
    const attributes apart{{"stride", {16, 16}}};
    const auto is_plain = [](const program& p) {
        return !only_kernel(p).empty() && only_kernel(p).find("staged_transpose") == std::string::npos;
    };
    CHECK(is_plain(convolution({1, 3, 32, 32}, {16, 3, 16, 16}, apart, false)));
    CHECK(is_plain(convolution({1, 32, 32, 3}, {16, 3, 16, 16}, apart)));
    CHECK_FALSE(is_plain(convolution({1, 3, 32, 33}, {16, 3, 16, 16}, apart, false)));
    CHECK_FALSE(is_plain(convolution({1, 3, 32, 32}, {16, 3, 16, 16}, {{"stride", {8, 16}}}, false)));
    CHECK_FALSE(is_plain(convolution({1, 3, 32, 32}, {16, 3, 16, 16}, {apart[0], {"padding", {0, 8}}}, false)));
    CHECK_FALSE(is_plain(convolution({1, 3, 32, 32}, {16, 3, 16, 16}, {apart[0], {"dilation", {1, 2}}}, false)));
}

TEST_CASE("constant depthwise filters need no launch of their own") {
    CHECK_FALSE(only_kernel(convolution({1, 9, 9, 16}, {16, 1, 3, 3}, {{"group", 16}})).empty());
}

} // namespace
