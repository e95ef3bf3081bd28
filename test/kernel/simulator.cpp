#include "src/runtime/runtime.hpp"
#include "targets/kernel/compile.hpp"
#include "test/kernel/test_kernel.hpp"

namespace ingot::test {
namespace {

using namespace kernel;

/// 64 threads on sm_80, with 64 floats of input, output and shared memory.
struct planted : test_kernel {
    planted() : test_kernel(simulated("sm_80"), 64) {}

    buffer in = input(float_type, numbers(64, 1));
    buffer out = output(float_type, 64);
    buffer staged = shared(float_type, 64);
    value t = thread();

    void stage() { staged.store(t, in.load(t)); }
    void stage_async() { hardware().copy_async(staged.at(t), in.at(t), 4, {}); }
    void commit_and_wait(int pending) {
        hardware().commit_copies(*this);
        hardware().wait_copies(*this, pending);
    }
    void emit(const value& from) { out.store(t, staged.load(from)); }
};

TEST_CASE_FIXTURE(planted, "a fault names the kernel, chip, block, thread and address") {
    out.store(t, in.load(t + hardware().block_index(*this)));
    CHECK_THROWS_WITH(run(2), "the simulator found a fault in kernel tested for sm_80: in block 1, thread 63 reads 4 "
                              "bytes at address 256 of argument 0, out of bounds: the buffer has 256 bytes");
}

TEST_CASE_FIXTURE(planted, "accesses out of bounds are caught") {
    SUBCASE("before the start") {
        out.store(t - 1, in.load(t));
        CHECK_FAILS(run(), "thread 0 writes 4 bytes at address -4 of argument 1, out of bounds");
    }
    SUBCASE("in another argument's buffer") {
        out.store(t, in.load(number(0)));
        const auto point_at_output = [](runtime::kernel_binary&, runtime::launch& work) {
            work.arguments[2] = static_cast<std::int64_t>(work.arguments[1] - work.arguments[0]) / 4;
        };
        CHECK_FAILS(run(1, point_at_output), "of argument 0, out of bounds");
    }
    SUBCASE("in one lane of a gather") {
        out.store(t, extract(in.gather(integers(int32_type, {0, 2}) + t), 1));
        CHECK_FAILS(run(), "thread 62 reads 4 bytes at address 256 of argument 0, out of bounds");
    }
    SUBCASE("as the source of a copy") {
        hardware().copy_async(staged.at(t), in.at(t + 1), 4, t > 0);
        CHECK_FAILS(run(), "thread 63 reads 4 bytes at address 256 of argument 0, out of bounds");
    }
    SUBCASE("in shared memory") {
        staged.store(t + 1, in.load(t));
        CHECK_FAILS(run(), "thread 63 writes 4 bytes at address 256 of shared memory, out of bounds");
    }
}

TEST_CASE("a session tells the simulator the size of each kind of buffer, for the sizes of the call") {
    using space = runtime::buffer_ref::space;
    function f(simulated("sm_80").chip.machine, "touch");
    const buffer data = f.add_buffer_parameter(float_type, false);
    f.add_buffer_parameter(float_type, true).store(0, data.load(f.add_integer_parameter()));
    const runtime::kernel_binary binary = {f.name(), compile(f).code};

    const expr n = expr::symbol("n");
    const shape five(float_type, {5});
    const shape given(float_type, std::vector<expr>{n});
    const auto read = [&](space where, int offset) {
        const runtime::launch_variant only = {
            .arguments = {runtime::buffer_ref{where, 0}, runtime::buffer_ref{space::output, 1}, expr(offset)}};
        runtime::make_executable({.family = "sim",
                                  .chip = "sm_80",
                                  .inputs = {{"x", given}},
                                  .outputs = {{"y", given}, {"z", five}},
                                  .weights = {literal(five, std::vector<float>(5))},
                                  .scratch = {{0, n * 4}},
                                  .binaries = {binary},
                                  .steps = {runtime::launch_step{.variants = {only}}}})
            .eval({{"x", argument(five)}});
    };
    for (const space where : {space::input, space::output, space::weight, space::scratch}) {
        CHECK_NOTHROW(read(where, 4));
        CHECK_FAILS(read(where, 5), "out of bounds: the buffer has 20 bytes");
    }
}

TEST_CASE_FIXTURE(planted, "misaligned accesses are caught") {
    SUBCASE("in global memory") {
        out.store(0, in.load(t, 4, {.alignment = 16}));
        CHECK_FAILS(run(), "thread 1 reads 16 bytes at address 4 of argument 0, misaligned");
    }
    SUBCASE("in shared memory") {
        staged.store(t * 3, in.load(0, 2), {.alignment = 8});
        CHECK_FAILS(run(), "thread 1 writes 8 bytes at address 12 of shared memory, misaligned");
    }
}

TEST_CASE_FIXTURE(planted, "a read of shared memory that was never written is caught") {
    SUBCASE("by one byte") {
        staged.as(int8_type).store(t * 4, zero(int8_type, 2));
        staged.as(int8_type).store(t * 4 + 2, zero(int8_type));
        barrier();
        emit(t);
        CHECK_FAILS(run(), "thread 0 reads 4 bytes at address 0 of shared memory, which were never written");
    }
    SUBCASE("though an earlier block wrote it") {
        when(hardware().block_index(*this) != 999, [&] { stage(); });
        barrier();
        emit(t);
        CHECK_FAILS(run(1000), "in block 999, thread 0 reads 4 bytes at address 0 of shared memory, which were never");
    }
}

TEST_CASE_FIXTURE(planted, "a copy is complete only after its wait, and for other threads after a barrier") {
    stage_async();
    SUBCASE("a barrier is no wait") {
        barrier();
        emit(t);
        CHECK_FAILS(run(), "a copy by thread 0 was not waited for");
    }
    SUBCASE("a wait leaves the newest groups in flight") {
        commit_and_wait(1);
        emit(t);
        CHECK_FAILS(run(), "was not waited for");
    }
    SUBCASE("a wait does not cover what was not committed") {
        hardware().wait_copies(*this, 0);
        emit(t);
        CHECK_FAILS(run(), "was not waited for");
    }
    SUBCASE("a barrier before the wait does not publish it") {
        barrier();
        commit_and_wait(0);
        emit(t / 2);
        CHECK_FAILS(run(), "thread 1 reads 4 bytes at address 0 of shared memory, a race: thread 0 wrote");
    }
    SUBCASE("a thread sees its own at once") {
        commit_and_wait(0);
        emit(t);
        CHECK(run() == numbers(64, 1));
    }
}

TEST_CASE_FIXTURE(planted, "races between barriers are caught") {
    stage();
    SUBCASE("read after write") {
        emit(t % 32);
        CHECK_FAILS(run(), "thread 32 reads 4 bytes at address 0 of shared memory, a race: thread 0 wrote");
    }
    SUBCASE("write after write") {
        staged.store(t / 2, zero(float_type));
        CHECK_FAILS(run(), "thread 1 writes 4 bytes at address 0 of shared memory, a race: thread 0 wrote");
    }
    SUBCASE("write after read") {
        barrier();
        emit(t | 1);
        staged.store(t, zero(float_type));
        CHECK_FAILS(run(), "thread 1 writes 4 bytes at address 4 of shared memory, a race: other threads read");
    }
    SUBCASE("a copy over what is being read") {
        barrier();
        emit(63 - t);
        hardware().shuffle_xor(t, 1);
        stage_async();
        CHECK_FAILS(run(), "thread 32 reads 4 bytes at address 124 of shared memory, where a copy by thread 31");
    }
    SUBCASE("a matrix load of what was just written") {
        out.store(t, hardware().load_matrices(staged.at(t % 8 * 4), 1, false));
        CHECK_FAILS(run(), "thread 0 reads 16 bytes at address 0 of shared memory, a race");
    }
    SUBCASE("neighbouring bytes are no race") {
        barrier();
        staged.as(int8_type).store(t, zero(int8_type));
        barrier();
        emit(t);
        CHECK(run() == tabulate(64, [](int i) { return i < 16 ? 0 : 1; }));
    }
}

TEST_CASE_FIXTURE(planted, "a barrier or shuffle that not all threads reach is caught") {
    SUBCASE("some have finished") {
        when(t < 40, [&] { barrier(); });
        CHECK_FAILS(run(), "thread 0 waits at a barrier that thread 40 does not reach: it has finished");
    }
    SUBCASE("some are at another barrier") {
        when(t >= 32, [&] { barrier(); });
        barrier();
        CHECK_FAILS(run(), "thread 32 does not reach: it waits at another place");
    }
    SUBCASE("part of a warp shuffles") {
        when(t < 40, [&] { out.as(int32_type).store(t, hardware().shuffle_xor(t, 1)); });
        CHECK_FAILS(run(), "thread 32 waits at a shuffle that thread 40 does not reach");
    }
}

TEST_CASE("a wave has 64 lanes on gfx942") {
    test_kernel k(simulated("gfx942"), 96);
    k.output(int32_type, 96).store(k.thread(), k.hardware().shuffle_xor(k.thread(), 1));
    CHECK_FAILS(k.run(), "its warp has only 32 of 64 threads");
}

TEST_CASE("the halves of a gfx1100 wave must give WMMA the same operands") {
    const place where = simulated("gfx1100");
    test_kernel k(where, 32);
    const value a = splat(cast(cast(k.thread(), float_type), half_type), 16);
    const value sums = k.hardware().multiply_accumulate(where.chip.matrix_instructions[0], a, a, k.zero(float_type, 8));
    k.output(float_type, 256).store(k.thread() * 8, sums);
    CHECK_FAILS(k.run(), "threads 0 and 16 give a matrix instruction different operands");
}

TEST_CASE_FIXTURE(planted, "a launch beyond the chip's limits, or unlike its kernel, is caught") {
    SUBCASE("threads") {
        set_threads(1056);
        CHECK_FAILS(run(), "1056 threads in a block, beyond the chip's limit of 1024");
    }
    SUBCASE("shared memory") {
        shared(int8_type, 163 * 1024);
        CHECK_FAILS(run(), "bytes of shared memory, beyond the chip's limit of 166912");
    }
    SUBCASE("blocks") { CHECK_FAILS(run(1LL << 31), "2147483648 blocks, beyond"); }
    SUBCASE("all threads on AMD") {
        CHECK_FAILS(test_kernel(simulated("gfx942"), 256).run(1 << 24), "threads, beyond");
    }
    SUBCASE("other threads than it was compiled for") {
        CHECK_FAILS(run(1, [](runtime::kernel_binary& binary, runtime::launch&) { binary.threads = 32; }), "needs 64");
    }
    SUBCASE("an argument too few") {
        CHECK_FAILS(run(1, [](runtime::kernel_binary&, runtime::launch& work) { work.arguments.pop_back(); }),
                    "takes 2");
    }
}

TEST_CASE_FIXTURE(planted, "an intrinsic with no emulation is refused") {
    out.as(int32_type).store(t, intrinsic("llvm.nvvm.read.ptx.sreg.smid", {{int32_type}}, {}).front());
    CHECK_FAILS(run(), "no emulation of llvm.nvvm.read.ptx.sreg.smid");
}

} // namespace
} // namespace ingot::test
