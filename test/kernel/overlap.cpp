#include "targets/kernel/overlap.hpp"

#include "targets/cuda/chips.hpp"
#include "targets/kernel/compile.hpp"
#include "test/kernel/test_kernel.hpp"

namespace ingot::test {
namespace {

using namespace kernel;

TEST_CASE("the simulator catches an access ahead of the wait for the kernel before") {
    test_kernel k(simulated("sm_90a"), 32);
    const buffer in = k.input(float_type, numbers(32, 1));
    const buffer out = k.output(float_type, 32);
    k.intrinsic("llvm.nvvm.griddepcontrol.launch.dependents", {}, {});
    k.when(k.thread() != 5, [&] { await_earlier_kernel(k); });
    out.store(k.thread(), in.load(k.thread()));
    CHECK_FAILS(k.run(), "thread 5 touches argument 0 before it has waited for the kernel before");
}

TEST_CASE("threads that a generator's own wait leaves out get another") {
    test_kernel k(simulated("sm_90a"), 32);
    const buffer weights = k.input(float_type, numbers(32, 3));
    const buffer in = k.input(float_type, numbers(32, 2));
    const buffer out = k.output(float_type, 32);
    const value weight = weights.load(k.thread());
    k.when(k.thread() != 5, [&] { await_earlier_kernel(k); });
    out.store(k.thread(), in.load(k.thread()) * weight);
    overlap_launches(k, {true, false, false});
    CHECK(k.run() == numbers(32, 6));
}

TEST_CASE("a kernel waits after its weights, ahead of its loop, and reads nothing else as if it were constant") {
    function f(cuda::describe_chip("sm_90a").machine, "scale");
    const buffer weights = f.add_buffer_parameter(double_type, false);
    const buffer in = f.add_buffer_parameter(float_type, false);
    const buffer out = f.add_buffer_parameter(float_type, true);
    const value weight = cast(weights.load(0), float_type);
    f.loop(0, 1000, 1, [&](const value& i) { out.store(i, in.load(i) * weight); });
    overlap_launches(f, {true, false, false});
    const std::string ptx = compile(f).code;

    const std::size_t wait = ptx.find("griddepcontrol.wait");
    CHECK(ptx.find("griddepcontrol.launch_dependents") < ptx.find("ld.global.nc.b64"));
    CHECK(ptx.find("ld.global.nc.b64") < wait);
    CHECK(ptx.find("%nctaid.x") < ptx.find("griddepcontrol.launch_dependents"));
    // The label ahead of the input's load is the loop's.
    CHECK(wait < ptx.rfind("\n$L__BB", ptx.find("ld.global.b32")));
    CHECK(wait == ptx.rfind("griddepcontrol.wait"));
    CHECK(ptx.find("ld.global.b32") != std::string::npos);
    CHECK(ptx.find("ld.global.nc.b32") == std::string::npos);
}

TEST_CASE("a chip without dependent launches refuses to overlap") {
    function f(cuda::describe_chip("sm_89").machine, "plain");
    CHECK_FAILS(overlap_launches(f, {}), "cannot overlap another on sm_89");
}

} // namespace
} // namespace ingot::test
