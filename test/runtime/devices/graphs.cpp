#include "fake_gpu.hpp"
#include "programs.hpp"

#include <ingot/error.hpp>
#include <ingot/threads.hpp>

#include <doctest/doctest.h>

#include <algorithm>
#include <thread>

namespace ingot::runtime::test {
namespace {

using fake_gpu::counts;

/// A session of `chain_program`, and tensors on its device.
struct chain_call {
    session s;
    argument x = s.to_device(counting(8, 20));
    argument y = s.to_device(counting(8, 20, 3));
    argument z = s.allocate(x.get_shape());

    explicit chain_call(host_program program) : s(make_executable(std::move(program)).create_session()) {}
    explicit chain_call(const std::string& family) : chain_call(chain_program(family)) {}

    void run(void* stream = nullptr) { s.run_async({{"x", x}, {"y", y}}, {z}, stream); }
    void resize(const shape& to) {
        for (argument* tensor : {&x, &y, &z})
            *tensor = argument(to, tensor->data(), tensor->owner(), {}, tensor->device());
    }
    bool is_right() { return s.to_host(z).to_vector<float>() == chain_result(s.to_host(x), s.to_host(y)); }
};

TEST_CASE("a warm call replays its graph, and new pointers or sizes update only the nodes that they change") {
    on_each_gpu([](const std::string& family) {
        chain_call call(family);
        call.run();
        const argument other = call.s.to_device(counting(8, 20, 50));
        counts() = {};

        call.run();
        CHECK(counts().updates == 0);
        call.y = other;
        call.run();
        CHECK(counts().updates == 1);
        CHECK(call.is_right());

        call.resize(shape(float_type, {3, 5}));
        call.run();
        CHECK(counts().updates == 4);
        CHECK(call.is_right());

        CHECK(counts().replays == 3);
        CHECK(counts().instantiations == 0);
        CHECK(counts().allocations == 0);
        CHECK(counts().direct_launches == 0);
    });
}

TEST_CASE("many launches whose sizes change are queued one by one, and become a graph once the sizes repeat") {
    on_each_gpu([](const std::string& family) {
        constexpr int launches = 40;
        host_program program = chain_program(family);
        program.steps.insert(program.steps.begin() + 1, launches - 3, host_step{program.steps[1]});
        chain_call call(std::move(program));
        counts() = {};
        for (const int rows : {8, 3, 5}) {
            call.resize(shape(float_type, {rows, 20}));
            call.run();
            CHECK(call.is_right());
        }
        CHECK(counts().direct_launches == 3 * launches);
        CHECK(counts().instantiations == 0);

        call.y = call.s.to_device(counting(5, 20, 50));
        call.run();
        CHECK(call.is_right());
        CHECK(counts().instantiations == 1);

        // The graph missed the call in between, and must catch up with it.
        call.resize(shape(float_type, {2, 20}));
        call.run();
        call.y = call.s.to_device(counting(2, 20, 70));
        call.run();
        CHECK(call.is_right());
        CHECK(counts().direct_launches == 4 * launches);
        CHECK(counts().updates == launches);
        CHECK(counts().replays == 2);
    });
}

#ifdef HAS_FAKE_CUDA
/// A chain of 40 launches whose kernels are PTX with this body.
host_program chain_of_ptx(const std::string& body) {
    host_program program = chain_program("cuda");
    program.steps.insert(program.steps.begin() + 1, 37, host_step{program.steps[1]});
    for (kernel_binary& binary : program.binaries)
        binary.code = to_text(".entry ", binary.entry, "(.param .u64 first)\n{\n", body, "\n}");
    return program;
}

TEST_CASE("once sizes keep changing, each call is one replay of a graph that reads them on the device") {
    const int threads = get_threads();
    SUBCASE("loaded by the caller") { set_threads(1); }
    SUBCASE("loaded in the background") { set_threads(2); }
    chain_call call(chain_of_ptx("ld.param.b64 %rd1, [first];"));
    const auto run_with = [&](int rows) {
        call.resize(shape(float_type, {rows, 20}));
        call.run();
        CHECK(call.is_right());
    };
    counts() = {};
    for (int i = 0; i < 10'000 && counts().replays == 0; ++i) {
        run_with(1 + (i % 2));
        std::this_thread::yield();
    }
    REQUIRE(counts().replays == 1);
    CHECK(counts().modules == 3);

    counts() = {};
    run_with(8);
    CHECK(counts().updates == 40);
    for (const int rows : {3, 7, 1, 5})
        run_with(rows);
    call.y = call.s.to_device(counting(8, 20, 50));
    run_with(6);
    CHECK(counts().updates == 40);
    CHECK(counts().replays == 6);
    CHECK(counts().instantiations == 0);

    // Sizes that repeat get the ordinary graph.
    run_with(6);
    run_with(6);
    run_with(4);
    CHECK(counts().instantiations == 1);
    // Those of the line writer.
    CHECK(counts().direct_launches == 7);
    set_threads(threads);
}

TEST_CASE("kernels that take the address of a parameter stay with direct launches") {
    const int threads = get_threads();
    set_threads(1);
    chain_call call(chain_of_ptx("mov.b64 %rd1, first;"));
    counts() = {};
    for (int i = 0; i < 30; ++i) {
        call.resize(shape(float_type, {1 + (i % 8), 20}));
        call.run();
    }
    CHECK(call.is_right());
    CHECK(counts().direct_launches == 30 * 40);
    set_threads(threads);
}
#endif

TEST_CASE("only a kernel that waits by itself starts early, in a graph and in a capture") {
    on_each_gpu([](const std::string& family) {
        host_program program = chain_program(family);
        program.binaries.at(subtract_kernel).overlaps = true;
        chain_call call(std::move(program));
        counts() = {};
        call.run();
        CHECK(call.is_right());
        fake_gpu::stream capturing{.capture = 7};
        call.run(&capturing);
        CHECK(capturing.captured.launches.size() == 3);
        CHECK(counts().early_starts == (family == "cuda" ? 2 : 0));
    });
}

TEST_CASE("a call on another stream waits for the call before it") {
    on_each_gpu([](const std::string& family) {
        chain_call call(family);
        fake_gpu::stream first;
        fake_gpu::stream second;
        counts() = {};
        call.run(&first);
        call.run(&first);
        CHECK(counts().waits_across_streams == 0);
        call.run(&second);
        CHECK(counts().waits_across_streams == 1);
    });
}

TEST_CASE("a session outlives the streams of its calls") {
    on_each_gpu([](const std::string& family) {
        const auto after_a_stream = [&](const auto& next) {
            chain_call call(family);
            call.run(std::make_unique<fake_gpu::stream>().get());
            next(call);
        };
        after_a_stream([](chain_call& call) { CHECK_NOTHROW(call.s.synchronize()); });
        after_a_stream([](chain_call& call) { CHECK(call.is_right()); });
        after_a_stream([](chain_call& call) { CHECK_NOTHROW(call.run()); });
        after_a_stream(
            [](chain_call& call) { CHECK_NOTHROW(call.s.run({{"x", counting(99, 9)}, {"y", counting(99, 9)}})); });
        after_a_stream([](chain_call& /*call*/) {});
    });
}

TEST_CASE("a capture on the stream of the last call does not hinder the next") {
    on_each_gpu([](const std::string& family) {
        chain_call call(family);
        fake_gpu::stream used;
        call.run(&used);
        used.capture = 7;
        CHECK_NOTHROW(call.s.synchronize());
        CHECK_NOTHROW(call.run());
    });
}

TEST_CASE("a captured call launches directly, on scratch memory that later calls leave in place") {
    on_each_gpu([](const std::string& family) {
        chain_call call(family);
        fake_gpu::stream capturing{.capture = 7};
        counts() = {};
        call.run(&capturing);
        call.run(&capturing);
        CHECK(capturing.captured.launches.size() == 6);
        CHECK(counts().allocations == 1);
        CHECK_THROWS_WITH(call.s.run_async({{"x", counting(8, 20)}, {"y", call.y}}, {call.z}, &capturing),
                          doctest::Contains("input 'x' is on the host"));

        for (const int rows : {8, 1000})
            call.s.run({{"x", counting(rows, 20)}, {"y", counting(rows, 20)}});
        CHECK(capturing.end_capture().replay() == 0);
        CHECK(call.is_right());
    });
}

TEST_CASE("sessions on one device share its modules and weights, and all memory goes with the last") {
    on_each_gpu([](const std::string& family) {
        counts() = {};
        {
            host_program program = chain_program(family);
            program.weights = {literal(counting(2, 2)), literal(counting(3, 3))};
            const executable exe = make_executable(program);
            const std::array sessions = {exe.create_session(), exe.create_session()};
            CHECK(counts().modules == program.binaries.size());
            // The weights, and each session's fault word.
            CHECK(counts().allocations == 3);

            CHECK(exe.create_session({.device = 1}).device().index == 1);
            CHECK(counts().modules == 2 * program.binaries.size());
            CHECK_THROWS_WITH(exe.create_session({.device = 2}), doctest::Contains("there is no GPU number 2"));
        }
        CHECK(counts().live_allocations == 0);
    });
}

TEST_CASE("the caller's current device stays current") {
    on_each_gpu([](const std::string& family) {
        for (const int current : {1, -1}) {
            fake_gpu::current_device() = current;
            chain_call(family).run();
            CHECK(fake_gpu::current_device() == current);
        }
    });
}

TEST_CASE("code runs only on the chips that it is for") {
    on_each_gpu([](const std::string& family) {
        const auto load_for = [&](const char* chip) {
            host_program program = chain_program(family);
            program.chip = chip;
            make_executable(program).create_session();
        };
        if (family == "hip") {
            CHECK_THROWS_WITH(load_for("gfx90a"), "this executable is for gfx90a, which hip:0 (Stand-in, gfx942) "
                                                  "cannot run; compile it for hip:gfx942");
            return;
        }
        CHECK_NOTHROW(load_for("sm_75"));
        CHECK_THROWS_WITH(load_for("sm_120"), doctest::Contains("compile it for cuda:sm_90a"));
        CHECK_THROWS_WITH(load_for("sm_80a"), doctest::Contains("is for sm_80a"));
    });
}

TEST_CASE("the driver is asked to allow a cluster of more than 8 blocks") {
    on_each_gpu([](const std::string& family) {
        if (family != "cuda")
            return;
        for (const std::uint32_t blocks : {8, 16}) {
            host_program program = chain_program(family);
            program.binaries.front().cluster_blocks = blocks;
            const int before = fake_gpu::counts().large_clusters;
            make_executable(program).create_session();
            CHECK(fake_gpu::counts().large_clusters - before == (blocks == 16 ? 1 : 0));
        }
    });
}

TEST_CASE("a launch takes the multiprocessors and the room for clusters of its own GPU") {
    on_each_gpu([](const std::string& family) {
        // Saved files hold these names.
        const expr count = expr::symbol("#multiprocessors");
        const expr room = expr::symbol("#cluster_blocks");
        host_program program = empty_program(family);
        program.guard_memory = true;
        program.outputs = {{"y", shape(float_type, {400})}};
        launch_step step = make_step("mark", poke_kernel, 1, {output(0), count + 200});
        step.variants.insert(step.variants.begin(),
                             {less_equal(16, room), program.binaries.size(), {1, 1, 1}, {output(0), count}});
        program.binaries.emplace_back(kernel_binary{program.binaries[poke_kernel]}).cluster_blocks = 16;
        program.steps = {step};

        for (const host_program& each : {program, as_one_stage(program)}) {
            const executable exe = load_buffer(make_executable(each).to_bytes());
            const auto mark_on = [&](int device) {
                const floats y = exe.on_device(device).eval({}).at(0).to_vector<float>();
                return std::ranges::find(y, 1) - y.begin();
            };
            CHECK(mark_on(0) == 132);
            CHECK(mark_on(1) == (family == "cuda" ? 278 : 78));
        }
    });
}

TEST_CASE("what a driver or a chip refuses is a clear error") {
    on_each_gpu([](const std::string& family) {
        CHECK_THROWS_WITH(chain_call(family).s.allocate(shape(float_type, {1 << 30})),
                          doctest::Contains("out of memory: cannot allocate 4294967296 bytes"));

        host_program program = empty_program(family);
        program.scratch = {{0, 4}};
        program.steps = {make_step("huge", poke_kernel, std::int64_t{1} << 38, {scratch(0), expr(0)})};
        CHECK_THROWS_WITH(make_executable(program).eval({}), doctest::Contains("kernel poke needs a grid of"));

        program.binaries.front().code = "garbage";
        CHECK_THROWS_WITH(make_executable(program).create_session(),
                          doctest::Contains(family == "cuda" ? "line 1: syntax error" : "hipModuleLoadData failed"));
    });
}

} // namespace
} // namespace ingot::runtime::test
