#include "src/runtime/runtime.hpp"

#include <ingot/device.hpp>
#include <ingot/error.hpp>

#include <doctest/doctest.h>

namespace ingot::runtime {
namespace {

void check_absence(const std::string& family, const std::string& chip, device_kind kind, const char* message) {
    const gpu_probe probe = probe_gpu(family);
    if (!probe.chip.empty()) {
        MESSAGE("skipped: this machine has a ", family, " GPU");
        return;
    }
    CHECK(probe.description.starts_with(message));

    const executable exe = make_executable({.family = family, .chip = chip});
    CHECK(exe.target_name() == family + ":" + chip);
    CHECK_THROWS_WITH_AS(exe.create_session(), probe.description.c_str(), error);
    CHECK_THROWS_WITH_AS(allocate(shape(float_type, {1}), {kind, 0}), probe.description.c_str(), error);
}

TEST_CASE("an absent NVIDIA GPU is an error that says why") {
    check_absence("cuda", "sm_90a", device_kind::cuda, "no usable NVIDIA GPU: ");
}

TEST_CASE("the installed HIP runtime says that it has no device") {
    check_absence("hip", "gfx942", device_kind::hip, "no usable AMD GPU: the HIP runtime finds no device");
}

TEST_CASE("a family or a device that does not exist is an error") {
    CHECK_THROWS_WITH(make_executable({.family = "tpu"}).create_session(), doctest::Contains("target tpu"));
    CHECK_THROWS_WITH(make_executable({.family = "cpu"}).create_session({.device = 1}),
                      "there is no cpu device 1: the host is device 0");
}

} // namespace
} // namespace ingot::runtime
