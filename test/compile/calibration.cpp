// Where calibration runs. The simulator stands in for a GPU that is present.
#include "src/quantize/calibration.hpp"

#include <ingot/builder.hpp>
#include <ingot/generate.hpp>

#include <doctest/doctest.h>

namespace ingot::quantizing {
namespace {

TEST_CASE("a target that is no GPU of this machine calibrates on the CPU") {
    for (const target& t : {make_target("cpu"), make_target("ref"), make_target("cpu:x86-64-v2"),
                            make_target("sim:sm_80"), make_target("cuda:sm_90a").on_device(99)})
        CHECK(calibration_target(t).name() == "cpu");
}

TEST_CASE("a GPU's kernels measure what the CPU's do") {
    program p;
    module& m = *p.get_main_module();
    builder b{m};
    const auto weights = [&](const std::vector<expr>& dims) {
        return b.constant(literal{generate_argument(shape{float_type, dims}, 1)});
    };
    instruction_ref x =
        b.add(make_op("convolution"), m.add_parameter("x", {float_type, {9, 3, 6, 6}}), weights({8, 3, 3, 3}));
    m.add_return({b.add(make_op("dot"), b.reshape(x, {9, 128}), weights({128, 24}))});
    const std::vector<readers> groups = group_by_activation(find_layers(m, false));
    const compile_options options{.calibration = {{{"x", generate_argument({float_type, {9, 3, 6, 6}})}}}};
    const auto measure = [&](const char* device) {
        sample_runner samples{options, make_target(device), 3, {}};
        std::vector<double> figures;
        for (const activation_range& each : measure_ranges(m, groups, samples))
            std::ranges::copy(each.largest, std::back_inserter(figures));
        std::ranges::copy(best_clipping(m, groups, {{0.02}, {0.1}}, samples), std::back_inserter(figures));
        std::ranges::copy(measure_moments(m, {groups.back()}, samples).front().sums, std::back_inserter(figures));
        return figures;
    };
    const std::vector<double> expected = measure("cpu");
    CHECK(std::ranges::equal(measure("sim:sm_90a"), expected,
                             [](double a, double b) { return a == doctest::Approx(b).epsilon(1e-4); }));
}

} // namespace
} // namespace ingot::quantizing
