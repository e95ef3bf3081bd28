// Launches side by side. The stand-ins run a graph's nodes in any order that its edges allow.
#include "fake_gpu.hpp"
#include "programs.hpp"

#include <ingot/error.hpp>

#include <doctest/doctest.h>

#include <random>

namespace ingot::runtime::test {
namespace {

using fake_gpu::counts;

host_program program_of_vectors(const std::string& family, const expr& n, std::size_t slots, std::size_t buffers) {
    host_program program = empty_program(family);
    program.inputs = {{"x", shape(float_type, {1, n})}, {"y", shape(float_type, {1, n})}};
    program.outputs = {{"z", shape(float_type, {1, n})}};
    for (std::size_t i = 0; i < buffers; ++i)
        program.scratch.push_back({i % slots, n * 4});
    return program;
}

void add_launch(host_program& program, binary kernel, buffer_ref a, buffer_ref b, buffer_ref out) {
    const expr n = program.inputs[0].type.element_count();
    launch_step step = make_step("step", kernel, n, {a, b, out, n});
    step.writes = {{out}};
    program.steps.emplace_back(std::move(step));
}

/// Two chains of 6 launches, and one that joins them.
host_program two_chains(const std::string& family, const expr& n = 8) {
    host_program program = program_of_vectors(family, n, 4, 4);
    for (std::size_t side = 0; side < 2; ++side) {
        for (std::size_t i = 0; i < 6; ++i) {
            const buffer_ref from = i == 0 ? input(side) : scratch((2 * side) + 1 - (i % 2));
            add_launch(program, add_kernel, from, from, scratch((2 * side) + (i % 2)));
        }
    }
    add_launch(program, subtract_kernel, scratch(1), scratch(3), output(0));
    return program;
}

/// The nodes that ran ahead of earlier ones.
int overtakes_in(const host_program& program, std::int64_t n = 8) {
    counts() = {};
    const executable exe = load_buffer(make_executable(program).to_bytes());
    CHECK(exe.eval({{"x", counting(1, n, 3)}, {"y", counting(1, n)}}).at(0).to_vector<float>() == floats(n, 3 * 64));
    return counts().overtakes;
}

TEST_CASE("small independent launches run side by side on CUDA, and start early along their chains") {
    on_each_gpu([](const std::string& family) {
        host_program program = two_chains(family);
        for (kernel_binary& each : program.binaries)
            each.overlaps = true;
        CHECK(overtakes_in(program) == (family == "cuda" ? 6 : 0));
        CHECK(counts().early_starts == (family == "cuda" ? 11 : 0));
    });
}

TEST_CASE("launches stay in one chain if they fill the GPU, share a slot, or do not tell what they write") {
    on_each_gpu([](const std::string& family) {
        CHECK(overtakes_in(two_chains(family, 1 << 18), 1 << 18) == 0);

        host_program sharing = two_chains(family);
        sharing.scratch[2].slot = 0;
        CHECK(overtakes_in(sharing) == 0);

        host_program silent = two_chains(family);
        std::get<launch_step>(silent.steps[6]).writes.clear();
        CHECK(overtakes_in(silent) == 0);
    });
}

TEST_CASE("launches that write parts of one buffer do not wait for each other") {
    on_each_gpu([](const std::string& family) {
        host_program program = program_of_vectors(family, 12, 1, 1);
        for (int i = 0; i < 12; ++i) {
            launch_step step = make_step("part", poke_kernel, 1, {scratch(0), expr(i)});
            step.writes = {{scratch(0), true}};
            program.steps.emplace_back(std::move(step));
        }
        add_launch(program, add_kernel, scratch(0), scratch(0), output(0));
        counts() = {};
        const argument x = counting(1, 12);
        CHECK(make_executable(program).eval({{"x", x}, {"y", x}}).at(0).to_vector<float>() == floats(12, 2));
        CHECK((counts().overtakes > 0) == (family == "cuda"));
    });
}

TEST_CASE("launches that can report a fault keep their order") {
    on_each_gpu([](const std::string& family) {
        host_program program = look_up_program(family);
        const launch_step look_up = std::get<launch_step>(program.steps[0]);
        for (std::size_t i = 0; i < 12; ++i) {
            program.scratch.push_back({i, 4});
            auto& step = std::get<launch_step>(program.steps.emplace_back(look_up));
            step.variants[0].arguments[3] = scratch(i);
            step.writes = {{scratch(i)}};
        }
        counts() = {};
        CHECK_THROWS_AS(make_executable(program).eval({{"i", number(9)}}), error);
        CHECK(counts().overtakes == 0);
    });
}

TEST_CASE("a capture has the launches of all branches in their order") {
    on_each_gpu([](const std::string& family) {
        session s = make_executable(two_chains(family)).create_session();
        const parameter_map inputs = {{"x", s.to_device(counting(1, 8, 3))}, {"y", s.to_device(counting(1, 8))}};
        const argument z = s.allocate(inputs.at("x").get_shape());
        fake_gpu::stream capturing{.capture = 7};
        s.run_async(inputs, {z}, &capturing);
        CHECK(capturing.end_capture().replay() == 0);
        CHECK(s.to_host(z).to_vector<float>() == floats(8, 3 * 64));
    });
}

/// Its buffers share slots, and its output overwrites `x` while other launches still use either.
host_program random_program(const std::string& family, unsigned seed) {
    constexpr std::size_t slots = 12;
    std::mt19937 random(seed);
    host_program program = program_of_vectors(family, 8, slots, 2 * slots);
    program.ties = {{.output = 0, .input = 0, .how = tied_buffer::method::overwritten}};
    for (std::size_t i = 0; i < slots; ++i)
        add_launch(program, add_kernel, input(i % 2), input(1), scratch(i));
    const auto any_scratch = [&] { return scratch(random() % (2 * slots)); };
    for (int i = 0; i < 40; ++i)
        add_launch(program, i % 2 == 0 ? add_kernel : subtract_kernel, random() % 6 == 0 ? input(0) : any_scratch(),
                   any_scratch(), random() % 10 == 0 ? output(0) : any_scratch());
    for (std::size_t i = 0; i < slots; ++i)
        add_launch(program, add_kernel, output(0), scratch(i), output(0));
    return program;
}

TEST_CASE("random programs give the same in every order that their graphs allow") {
    const auto result_of = [](session& s) {
        const argument x = s.to_device(counting(1, 8, 3));
        const argument y = s.to_device(counting(1, 8));
        s.run_async({{"x", x}, {"y", y}}, {x});
        return s.to_host(x).to_vector<float>();
    };
    on_each_gpu([&](const std::string& family) {
        counts() = {};
        for (unsigned seed = 0; seed < 20; ++seed) {
            host_program in_order = random_program(family, seed);
            for (host_step& step : in_order.steps)
                std::get<launch_step>(step).writes.clear();
            session chain = make_executable(std::move(in_order)).create_session();
            const floats expected = result_of(chain);
            session s = make_executable(random_program(family, seed)).create_session();
            for (const unsigned order : {1, 2, 3, 4, 0}) {
                fake_gpu::played().order_seed = order;
                CHECK(result_of(s) == expected);
            }
        }
        CHECK((counts().overtakes > 100) == (family == "cuda"));
    });
}

} // namespace
} // namespace ingot::runtime::test
