// An index out of range in a call that did not wait.

#include "fake_gpu.hpp"
#include "programs.hpp"

#include <doctest/doctest.h>

namespace ingot::runtime::test {
namespace {

constexpr const char* message = "an index of 'embed' is out of range";

/// Straight, with control steps, and with a tie, each of which has its own kind of session.
std::vector<executable> look_ups(const std::string& family) {
    host_program tied = look_up_program(family);
    tied.inputs.push_back({"old", shape(float_type)});
    tied.ties = {{.output = 0, .input = 1, .how = tied_buffer::method::overwritten}};
    return {make_executable(look_up_program(family)), make_executable(as_one_stage(look_up_program(family))),
            make_executable(tied)};
}

struct look_up_call {
    executable exe;
    session s = exe.create_session();
    argument y = s.allocate(shape(float_type));
    parameter_map good = at(3);
    parameter_map bad = at(4);

    parameter_map at(int i) {
        parameter_map inputs{{"i", s.to_device(number(i))}};
        if (!exe.ties().empty())
            inputs["old"] = y;
        return inputs;
    }
    float result(const argument& tensor) { return s.to_host(tensor).to_vector<float>().at(0); }
};

TEST_CASE("a queued call's fault is reported once, by whichever call comes next") {
    on_each_device([](const std::string& family) {
        for (const executable& exe : look_ups(family)) {
            look_up_call call{exe};
            session& s = call.s;
            const std::vector<std::function<void()>> next_calls = {[&] { s.run_async(call.good, {call.y}); },
                                                                   [&] { s.run(call.good); },
                                                                   [&] { s.run_on_device(call.good); },
                                                                   [&] { s.profile(call.good, 1); },
                                                                   [&] { s.to_host(call.y); },
                                                                   [&] { s.synchronize(); },
                                                                   [&] { s.report_fault(); }};
            for (const auto& next : next_calls) {
                s.run_async(call.bad, {call.y});
                const int launches = fake_gpu::counts().direct_launches;
                CHECK_THROWS_WITH(next(), message);
                CHECK(fake_gpu::counts().direct_launches == launches);
                CHECK(call.result(s.run(call.good).at(0)) == 13);
            }
        }
    });
}

TEST_CASE("a fault belongs to its own session, and looking for one does not wait") {
    on_each_gpu([](const std::string& family) {
        for (const executable& exe : look_ups(family)) {
            look_up_call faulty{exe};
            look_up_call sound{exe};
            faulty.s.run_async(faulty.bad, {faulty.y});
            sound.s.run_async(sound.good, {sound.y});
            const int waits = fake_gpu::counts().host_waits;
            sound.s.run_async(sound.good, {sound.y});
            CHECK(fake_gpu::counts().host_waits == waits);
            CHECK_NOTHROW(exe.eval(sound.good));
            CHECK_THROWS_WITH(faulty.s.report_fault(), message);
        }
    });
}

TEST_CASE("a fault in a replay of the caller's graph is reported by the next call") {
    on_each_gpu([](const std::string& family) {
        for (const executable& exe : look_ups(family)) {
            look_up_call call{exe};
            fake_gpu::stream capturing{.capture = 7};
            call.s.run_async(call.bad, {call.y}, &capturing);
            const fake_gpu::captured_graph graph = capturing.end_capture();
            CHECK_NOTHROW(call.s.run_async(call.good, {call.y}));
            CHECK(graph.replay() == 0);
            CHECK_THROWS_WITH(call.s.run_async(call.good, {call.y}), message);
        }
    });
}

} // namespace
} // namespace ingot::runtime::test
