// The kernel with which docs/kernels.md begins.

#include "targets/cuda/chips.hpp"
#include "targets/kernel/compile.hpp"

#include <doctest/doctest.h>

TEST_CASE("the manual's first kernel moves 16 bytes at a time") {
    using namespace ingot::kernel;
    const ingot::gpu::chip chip = ingot::cuda::describe_chip("sm_80");

    function f(chip.machine, "scale");
    f.set_threads(128);
    const buffer x = f.add_buffer_parameter(ingot::half_type, false);
    const buffer y = f.add_buffer_parameter(ingot::half_type, true);
    const value count = cast(f.add_integer_parameter(), ingot::int32_type); // a multiple of 8

    const value i = (chip.hardware->block_index(f) * 128 + chip.hardware->thread_index(f)) * 8;
    f.when(i < count, [&] {
        const value wide = cast(x.load(i, 8, {.alignment = 16}), ingot::float_type);
        y.store(i, cast(wide * 0.5, ingot::half_type), {.alignment = 16});
    });
    const std::string ptx = compile(f).code;

    CHECK(ptx.find("ld.global.nc.v") != std::string::npos);
    CHECK(ptx.find("st.global.v") != std::string::npos);
}
