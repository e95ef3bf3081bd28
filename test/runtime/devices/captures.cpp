// How long the things live that a caller's graph uses.

#include "fake_gpu.hpp"
#include "programs.hpp"

#include <ingot/device.hpp>

#include <doctest/doctest.h>

#include <chrono>
#include <thread>
#include <utility>

namespace ingot::runtime::test {
namespace {

using fake_gpu::captured_graph;
using fake_gpu::live_allocations;

captured_graph capture(session& s, const parameter_map& inputs, const argument& output) {
    static unsigned long long captures = 0;
    fake_gpu::stream capturing{.capture = ++captures};
    s.run_async(inputs, {output}, &capturing);
    return capturing.end_capture();
}

/// Another thread frees what a graph held.
bool allocations_fall_to(int count) {
    for (int tries = 0; tries < 30'000 && live_allocations() > count; ++tries)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return live_allocations() == count;
}

TEST_CASE("a capture's memory goes with the last instance of its graph, with no further call") {
    on_each_gpu([](const std::string& family) {
        for (const host_program& program : {chain_program(family), as_one_stage(chain_program(family))}) {
            session s = make_executable(program).create_session();
            const argument x = s.to_device(counting(8, 20));
            const argument z = s.allocate(x.get_shape());
            const int before = live_allocations();
            captured_graph kept = capture(s, {{"x", x}, {"y", x}}, z);
            const int with_one = live_allocations();
            CHECK(with_one > before);
            for (int i = 0; i < 5; ++i)
                capture(s, {{"x", x}, {"y", x}}, z);
            CHECK(allocations_fall_to(with_one));
            CHECK(kept.replay() == 0);
            CHECK(to_host(z).to_vector<float>() == chain_result(counting(8, 20), counting(8, 20)));
            kept = {};
            CHECK(allocations_fall_to(before));
        }
    });
}

TEST_CASE("a caller's graph keeps the kernels, the weights and the fault word after the executable has gone") {
    on_each_gpu([](const std::string& family) {
        std::optional<session> s = make_executable(look_up_program(family)).create_session();
        const argument i = s->to_device(number(2));
        const argument y = s->allocate(shape(float_type));
        const int modules = fake_gpu::counts().live_modules;
        const int without_weights_and_word = live_allocations() - 2;
        captured_graph graph = capture(*s, {{"i", i}}, y);
        s.reset();
        CHECK(fake_gpu::counts().live_modules == modules);
        CHECK(graph.replay() == 0);
        CHECK(to_host(y).to_vector<float>() == floats{12});
        graph = {};
        CHECK(allocations_fall_to(without_weights_and_word));
    });
}

TEST_CASE("where HIP's instances cannot own memory, a capture's stays as long as the session") {
    const int version = std::exchange(fake_gpu::played().hip_version, 60'140'093);
    const int before = live_allocations();
    {
        session s = make_executable(chain_program("hip")).create_session();
        const argument x = s.to_device(counting(8, 20));
        const argument z = s.allocate(x.get_shape());
        const captured_graph graph = capture(s, {{"x", x}, {"y", x}}, z);
        // An allocation first frees what graphs have given back.
        const argument later = s.allocate(shape(float_type));
        CHECK(graph.replay() == 0);
    }
    CHECK(live_allocations() == before);
    fake_gpu::played().hip_version = version;
}

} // namespace
} // namespace ingot::runtime::test
