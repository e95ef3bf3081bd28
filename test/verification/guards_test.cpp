#include "src/runtime/runtime.hpp"
#include "targets/kernel/compile.hpp"

#include <ingot/text.hpp>
#include <ingot/verify.hpp>

#include <doctest/doctest.h>

namespace ingot {
namespace {

/// Stands for a compiled program of eight ones, with a kernel that writes `count` of them.
executable writing_ones(std::int64_t count) {
    kernel::function f(kernel::host_machine(), "ones");
    const kernel::buffer out = f.add_buffer_parameter(float_type, true);
    f.loop(0, count, 1, [&](const kernel::value& i) { out.store(i, f.real(float_type, 1)); });
    const runtime::launch_variant launch{.arguments = {runtime::buffer_ref{runtime::buffer_ref::space::output}}};
    return runtime::make_executable({.family = "cpu",
                                     .outputs = {{"y", shape{float_type, {8}}}},
                                     .binaries = {{f.name(), kernel::compile(f).code}},
                                     .steps = {runtime::launch_step{{f.name()}, {launch}}},
                                     .guard_memory = true});
}

TEST_CASE("verify: a kernel that stops short, or writes past the end, is caught") {
    const program p = parse_text("y = @literal float[8] {1}");
    CHECK(compare_with_ref(p, {}, writing_ones(8).eval({})).passed());
    const verify_report short_by_one = compare_with_ref(p, {}, writing_ones(7).eval({}));
    CHECK(short_by_one.outputs[0].wrong == 1);
    CHECK(short_by_one.outputs[0].problem.find("nan, expected 1") != std::string::npos);
    CHECK_THROWS_WITH(writing_ones(9).eval({}), doctest::Contains("past the end of output 0 'y'"));
}

} // namespace
} // namespace ingot
