#include "targets/cuda/chips.hpp"
#include "targets/hip/chips.hpp"
#include "targets/kernel/compile.hpp"
#include "targets/sim/chips.hpp"
#include "test/kernel/test_kernel.hpp"

namespace ingot::test {
namespace {

using namespace kernel;

TEST_CASE("operands that do not match are refused") {
    function f(host_machine(), "wrong");
    const value four = f.zero(float_type, 4);
    const value count = f.zero(int32_type);
    CHECK_FAILS(four + count, "applies + to int32 beside 4 x float");
    CHECK_FAILS(four * f.zero(float_type, 2), "2 x float beside 4 x float");
    CHECK_FAILS(count + 0.5, "0.5 cannot be a constant of type int32");
    CHECK_FAILS(count + value(), "never defined");
    CHECK_FAILS(f.zero(half_type) + 1, "cannot apply + to half");
    CHECK_FAILS(four % 2, "cannot apply % to float");
    CHECK_FAILS(sqrt(count), "cannot apply sqrt to int32");
    CHECK_FAILS(select(count, four, four), "by int32");
    CHECK_FAILS(cast(four, fp8e5m2_type), "use convert");
    CHECK_FAILS(cast(count, half_type), "use convert");
    CHECK_FAILS(bitcast(count, int64_type), "bits of int32 as int64");
    CHECK_FAILS(extract(four, 4), "no lane 4");
    CHECK_FAILS(slice(four, 2, 3), "3 lanes from 2");
    CHECK_FAILS(shuffle(four, four, {0, 8}), "lanes [0, 8]");
    CHECK_FAILS(splat(four, 8), "over 8 lanes");
    CHECK_FAILS(concat({four, count}), "cannot join");
}

TEST_CASE("accesses that do not match are refused") {
    function f(host_machine(), "wrong");
    const buffer data = f.add_buffer_parameter(float_type, true);
    CHECK_FAILS(data.store(0, f.zero(int32_type)), "store int32 in a buffer of float");
    CHECK_FAILS(data.load(f.zero(uint32_type)), "int32 or int64");
    CHECK_FAILS(data.load(f.zero(int32_type, 2)), "use gather or scatter");
    CHECK_FAILS(data.load(0, 4, {.mask = f.zero(bool_type, 2)}), "mask of 2 x bool");
    CHECK_FAILS(data.load(0, 4, {.alignment = 12}), "power of two");
    CHECK_FAILS(f.shared(float_type, 4), "only a GPU has");
}

TEST_CASE("control flow that does not match is refused") {
    function f(host_machine(), "wrong");
    const value count = f.zero(int32_type);
    const auto nothing = [](const value&) {};
    CHECK_FAILS(f.when(count, [] {}), "scalar bool");
    CHECK_FAILS(f.loop(count, f.end_block(), 1, nothing), "end of a loop");
    CHECK_FAILS(f.loop(0, 4, 0, nothing), "positive step");
    CHECK_FAILS(f.loop(0, 1LL << 31, 1, nothing), "do not fit");
    CHECK_FAILS(f.loop(0, 4, 1, {count}, [](const value&, const values&) { return values{}; }),
                "gives [] where [int32]");
    CHECK_FAILS(f.branch(count == 0, [&] { return values{count}; }, [&] { return values{count == 0}; }), "second side");
}

TEST_CASE("a value ends with the loop that made it, and belongs to one kernel") {
    function f(host_machine(), "first");
    value inner;
    value constant;
    f.loop(0, 4, 1, [&](const value& i) {
        inner = i + 1;
        constant = f.integer(int32_type, 5);
        f.when(i == 0, [&] { CHECK(f.is_visible(inner)); });
    });
    CHECK_FALSE(f.is_visible(inner));
    CHECK(f.is_visible(constant));
    CHECK_FAILS(inner + 1, "outside the loop");

    function g(host_machine(), "second");
    CHECK_FAILS(g.zero(int32_type) + constant, "kernel second uses a value outside");
}

TEST_CASE("what the toolchain refuses is an error that names the kernel") {
    CHECK_FAILS(function(host_machine(), "a.b"), "cannot name a kernel");

    function unknown(host_machine(), "unknown");
    unknown.intrinsic("llvm.no.such.thing", {}, {});
    CHECK_FAILS(compile(unknown), "cannot compile kernel unknown");

    function needy(host_machine(), "needy");
    const buffer data = needy.add_buffer_parameter(float_type, true);
    data.store(0, needy.intrinsic("llvm.sin", {{float_type}}, {data.load(0)}).front());
    CHECK_FAILS(compile(needy), "undefined symbol: sinf");

    const gpu::chip turing = cuda::describe_chip("sm_75");
    function early(turing.machine, "early");
    turing.hardware->commit_copies(early);
    CHECK_FAILS(compile(early), "kernel early for sm_75: LLVM reports: Cannot select");

    function empty(host_machine(), "empty");
    CHECK(compile(empty).code.starts_with("\177ELF"));
    CHECK_FAILS(compile(empty), "compiled already");
}

TEST_CASE("siblings and successors take a description, and other names are refused") {
    for (const auto& [name, described] : {std::pair{"sm_62", "sm_61"},
                                          {"sm_72", "sm_70"},
                                          {"sm_87", "sm_87"},
                                          {"sm_88", "sm_86"},
                                          {"sm_90", "sm_90a"},
                                          {"sm_100a", "sm_100"},
                                          {"sm_103", "sm_100"},
                                          {"sm_121", "sm_120"}})
        CHECK(cuda::describe_chip(name).name == described);
    CHECK(hip::describe_chip("gfx1151").machine.processor == "gfx1151");
    CHECK(hip::describe_chip("gfx1200").warp_size == 32);
    for (const char* name : {"sm_60", "sm_", "sm_8x", "gfx942", ""})
        CHECK_FAILS(cuda::describe_chip(name), "use one of [sm_61,");
    CHECK_FAILS(hip::describe_chip("gfx803"), "use one of [gfx900,");
    CHECK_FAILS(sim::describe_chip("h100"), "no chip 'h100' to simulate");
}

TEST_CASE("a target id may set the features that its chip has") {
    CHECK(hip::describe_chip("gfx942:sramecc+:xnack-").name == "gfx942");
    CHECK(sim::describe_chip("gfx1010:xnack+").name == "gfx1010");
    CHECK_FAILS(hip::describe_chip("gfx1030:xnack-"), "gfx1030 has no features");
    for (const char* id : {"gfx900:sramecc+", "gfx942:xnack", "gfx942:", "gfx942:xnack+:xnack-"})
        CHECK_FAILS(hip::describe_chip(id), "at most once, followed by + or -");
}

} // namespace
} // namespace ingot::test
