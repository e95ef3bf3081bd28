// One executable on GPUs of one chip that differ in their multiprocessors, and in their room for clusters.
#include "src/runtime/device/device_facts.hpp"

#include "src/runtime/runtime.hpp"
#include "targets/sim/device.hpp"

#include <ingot/text.hpp>
#include <ingot/verify.hpp>

#include <doctest/doctest.h>

#include <algorithm>

namespace {

using namespace ingot;

struct saved_case {
    program source;
    executable exe;

    explicit saved_case(const std::string& lines)
        : source(parse_text(lines)), exe(load_buffer(compile_guarded(source, make_target("sim:sm_90a")).to_bytes())) {}

    /// Those of the last launch.
    const std::vector<runtime::launch_variant>& variants() const {
        return std::get<runtime::launch_step>(runtime::program_of(exe)->steps.back()).variants;
    }

    bool grid_follows_device() const {
        return std::ranges::any_of(
            variants(), [](const auto& it) { return it.grid[0].depends_on(runtime::multiprocessors_symbol()); });
    }

    void check_on(const std::vector<sim::card>& gpus, const symbol_values& sizes = {}) const {
        const parameter_map inputs = generate_inputs(source, {.preferred_sizes = sizes}).values;
        std::vector<argument> checked;
        for (const sim::card& gpu : gpus) {
            INFO(gpu.multiprocessors, " multiprocessors, clusters of ", gpu.cluster_blocks);
            const std::vector<argument> results = exe.on_device(sim::add_device(gpu)).eval(inputs);
            if (results == checked)
                continue;
            const verify_report report = compare_with_ref(source, inputs, results);
            CHECK_MESSAGE(report.passed(), to_text(report));
            checked = results;
        }
    }
};

std::string input(const std::string& name, const std::string& shape) {
    return to_text(name, " = @param \"", name, "\" : ", shape, '\n');
}

TEST_CASE("persistent kernels take their grids from the device, and are right for any number of multiprocessors") {
    const std::vector<std::pair<std::string, symbol_values>> cases = {
        {input("a", "half[b, 64, 64]") + input("w", "half[b, 64, 64]") + "y = dot(a, w)", {{"b", 9}}},
        {input("a", "half[140, 64, 16]") + input("w", "half[140, 16, 32]") + "y = dot(a, w)", {}},
        {input("q", "half[b, 64, 32]") + input("k", "half[b, 64, 32]") + input("v", "half[b, 64, 32]") +
             "t = transpose{permutation=[0, 2, 1]}(k)\ns = dot(q, t)\np = softmax{axis=2}(s)\ny = dot(p, v)",
         {{"b", 9}}},
        {input("x", "half[b, 3, 32, 32]") + input("f", "half[32, 3, 3, 3]") +
             "c = convolution{padding=[1, 1, 1, 1], stride=[1, 1], dilation=[1, 1], group=1}(x, f)\n"
             "y = transpose{permutation=[0, 2, 3, 1]}(c)",
         {{"b", 5}}},
        {input("x", "float[b, 8201]") + "y = softmax{axis=1}(x)", {{"b", 61}}},
    };
    for (const auto& [lines, sizes] : cases) {
        INFO(lines);
        const saved_case each(lines + "\n@return(y)");
        CHECK(each.grid_follows_device());
        each.check_on({{1}, {7}, {114}}, sizes);
    }
}

TEST_CASE("a kernel with fewer tiles than a nominal GPU has multiprocessors has a block for each") {
    const saved_case few(input("a", "half[9, 64, 64]") + "y = dot(a, a)\n@return(y)");
    CHECK(few.variants().front().grid[0].is_constant());
    few.check_on({{1}});
}

TEST_CASE("a row that takes a cluster of 16 blocks also runs where only 8 fit") {
    const saved_case wide(input("x", "float[2, 32768]") + "y = softmax{axis=1}(x)\n@return(y)");
    std::vector<std::uint32_t> clusters;
    for (const runtime::launch_variant& variant : wide.variants())
        clusters.push_back(runtime::program_of(wide.exe)->binaries[variant.binary].cluster_blocks);
    CHECK(clusters == std::vector<std::uint32_t>{16, 8});
    wide.check_on({{132, 16}, {78, 8}});
}

} // namespace
