// Choosing a target on a machine whose GPU 0 is one that Ingot does not know. Its HIP runtime has a name as in a wheel.

#include "fake_gpu.hpp"

#include <ingot/error.hpp>
#include <ingot/gpus.hpp>
#include <ingot/text.hpp>
#include <ingot/warning.hpp>

#include <doctest/doctest.h>

#include <fstream>
#include <tuple>

namespace ingot {
namespace {

using doctest::Contains;

const bool is_played = (fake_gpu::played().cards = {{{52, "gfx803", 20, 1}, {120, "gfx1101:xnack-", 60, 8}}}, true);

std::vector<std::string> warnings;

program negation() { return parse_text("x = @param \"x\" : float[4]\ny = neg(x)\n@return(y)"); }

TEST_CASE("with an unknown GPU the default target is the CPU, which is said once") {
    const warning_handler usual = set_warning_handler([](const std::string& message) { warnings.push_back(message); });
    CHECK(make_target().name() == "cpu");
    CHECK(make_target().name() == "cpu");
    set_warning_handler(usual);
    REQUIRE(warnings.size() == 1);
    CHECK(warnings[0].starts_with("the default target is cpu, because Ingot does not compile for "));
    CHECK(warnings[0].ends_with("hip:0 (Stand-in, gfx803)"));
    for (const char* name : {"gpu", "gpu:0", "hip", "hip:0"})
        CHECK_THROWS_WITH_AS(make_target(name), Contains("does not compile for hip:0 (Stand-in, gfx803)"), error);
}

TEST_CASE("the report on the GPUs has each card, and why one has no target") {
    gpu_report report = find_gpus();
    std::erase_if(report.found, [](const gpu_info& gpu) { return !gpu.device.starts_with("hip:"); });
    REQUIRE(report.found.size() == 2);
    CHECK(report.found[0].target.empty());
    CHECK(report.problems.at("hip:0").ends_with("gfx803"));
    CHECK(report.found[1].name == "Stand-in");
    CHECK(report.found[1].target == "hip:gfx1101");
    CHECK(!report.problems.contains("hip"));
    CHECK(!report.problems.contains("hip:1"));
}

TEST_CASE("the HIP runtime is the one that the process holds") {
    CHECK(make_target("hip:1").chip() == "gfx1101");
    const std::string libraries = to_text(std::ifstream("/proc/self/maps").rdbuf());
    CHECK(libraries.find("libamdhip64.so") == std::string::npos);
}

TEST_CASE("an index names the chip of that GPU, which becomes the executable's own") {
    const executable exe = negation().compile(make_target("hip:1"));
    CHECK(exe.target_name() == "hip:gfx1101");
    CHECK(exe.device_index() == 1);
    CHECK(make_target("gpu:1").device_index() == 1);
    CHECK(make_target("hip:gfx1101").device_index() == 0);
    CHECK_THROWS_WITH(make_target("hip:2"), Contains("there is no GPU number 2"));
    for (const char* name : {"gpu:", "gpu:-1", "gpu:1x", "gpu:gfx942", "sim:1", "ref:1", "gpu:99999999999"})
        CHECK_THROWS_WITH(make_target(name), Contains("there is no target named"));
}

TEST_CASE("an executable's target is the chip that its code is for") {
    CHECK(negation().compile(make_target("cuda:sm_121")).target_name() == "cuda:sm_120");
    CHECK(make_target("cuda:sm_90").name() == "cuda:sm_90a");
    CHECK(make_target("sim:sm_88").name() == "sim:sm_86");
    CHECK(make_target("hip:gfx942:sramecc+:xnack-").name() == "hip:gfx942");
#ifdef HAS_FAKE_CUDA
    CHECK(make_target("cuda:1").name() == "cuda:sm_120");
    CHECK_THROWS_WITH(make_target("cuda"), Contains("cuda:0 (Stand-in, sm_52)"));
#endif
}

TEST_CASE("kernels are tuned on the target's own GPU") {
    const program product = parse_text("a = @param \"a\" : half[32, 32]\ny = dot(a, a)\n@return(y)");
    // GPU 0 would refuse the chip. GPU 1 gets as far as finding the kernel, which a stand-in cannot.
    CHECK_THROWS_WITH(std::ignore = product.compile(make_target("hip:1"), {.exhaustive_tune = true}),
                      Contains("hipModuleGetFunction failed"));
}

} // namespace
} // namespace ingot
