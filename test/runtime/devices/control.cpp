#include "fake_gpu.hpp"
#include "programs.hpp"

#include <doctest/doctest.h>

namespace ingot::runtime::test {
namespace {

using fake_gpu::counts;

buffer_ref held(std::size_t index) { return {buffer_ref::space::variable, index}; }

/// Gives `x` times 4 to the power `trips`, by a loop around a stage of two launches.
host_program loop_program(const std::string& family) {
    const shape s(float_type, {expr::symbol("rows"), 5});
    const expr n = s.element_count();
    const expr trips = expr::symbol("trips");
    const expr i = expr::symbol("i");
    host_program program = empty_program(family);
    program.inputs = {{"x", s}, {"trips", shape{int64_type}}};
    program.outputs = {{"y", s}};
    program.scratch = {{0, n * 4}};
    program.variables = {{n * 4}, {n * 4}};
    program.steps = {make_step("twice", add_kernel, n, {held(0), held(0), scratch(0), n}),
                     make_step("again", add_kernel, n, {scratch(0), scratch(0), held(1), n})};
    program.control = {read_step{input(1), int64_type, {trips}, "the loop"},
                       define_step{{i}, {0}},
                       assign_step{{0}, {input(0)}},
                       jump_step{less_equal(trips, i), 9},
                       stage_step{0, 2, 0, 1, {1}, n.symbols()},
                       assign_step{{0}, {held(1)}},
                       release_step{{1}},
                       define_step{{i}, {i + 1}},
                       jump_step{1, 3}};
    program.results = {held(0)};
    return program;
}

/// `present` is one row longer than `past`, and is updated in its buffer. The kernels write only its first row.
host_program cache_program(const std::string& family) {
    const expr past = expr::symbol("past");
    const expr capacity = expr::symbol("capacity");
    host_program program = empty_program(family);
    program.inputs = {{"x", shape(float_type, {1, 4})}, {"past", shape(float_type, {2, past, 4})}};
    program.outputs = {{"present", shape(float_type, {2, past + 1, 4})}};
    program.scratch = {{0, 16}};
    program.steps = {make_step("twice", add_kernel, 4, {input(0), input(0), scratch(0), expr{4}}),
                     make_step("again", add_kernel, 4, {scratch(0), scratch(0), output(0), expr{4}})};
    program.ties = {{.output = 0, .input = 1, .how = tied_buffer::method::updated, .capacity = capacity, .axis = 1}};
    return program;
}

TEST_CASE("a warm loop replays one graph, and allocates nothing on the GPU") {
    on_each_gpu([](const std::string& family) {
        session s = make_executable(loop_program(family)).create_session();
        const argument x = s.to_device(counting(2, 5, 1));
        const argument y = s.allocate(x.get_shape());
        s.run_async({{"x", x}, {"trips", number(3)}}, {y});
        counts() = {};
        s.run_async({{"x", x}, {"trips", number(5)}}, {y});
        CHECK(counts().replays == 5);
        CHECK(counts().instantiations == 0);
        CHECK(counts().allocations == 0);
        CHECK(s.to_host(y).to_vector<float>().back() == 10 * 1024);
    });
}

TEST_CASE("a size is read where its input lies") {
    on_each_device([](const std::string& family) {
        session s = make_executable(loop_program(family)).create_session();
        for (const argument& trips : {number(2), s.to_device(number(2))}) {
            const parameter_map inputs{{"x", counting(1, 5, 1)}, {"trips", trips}};
            CHECK(s.run(inputs).at(0).to_vector<float>() == floats{16, 32, 48, 64, 80});
            CHECK(s.to_host(s.run_on_device(inputs).at(0)) == s.run(inputs).at(0));
        }
        CHECK(s.run({{"x", counting(1, 5)}, {"trips", number(0)}}).at(0) == counting(1, 5));
        CHECK_THROWS_WITH(s.run({{"x", counting(1, 5)}, {"trips", number(-1)}}),
                          doctest::Contains("the loop: the size trips is -1"));
    });
}

TEST_CASE("a captured call cannot wait for a size") {
    on_each_gpu([](const std::string& family) {
        session s = make_executable(loop_program(family)).create_session();
        const argument x = s.to_device(counting(2, 5));
        const argument trips = s.to_device(number(1));
        const argument y = s.allocate(x.get_shape());
        fake_gpu::stream capturing{.capture = 7};
        CHECK_THROWS_WITH(s.run_async({{"x", x}, {"trips", trips}}, {y}, &capturing),
                          doctest::Contains("cannot be captured"));
    });
}

TEST_CASE("a growing cache moves once for many tokens, and needs no new graph") {
    on_each_gpu([](const std::string& family) {
        session s = make_executable(cache_program(family)).create_session();
        const argument first = counting(2, 4, 1).reshape(shape(float_type, {2, 1, 4}));
        parameter_map inputs{{"x", s.to_device(counting(1, 4))}, {"past", s.to_device(first)}};
        inputs["past"] = s.run(inputs).at(0);
        const char* buffer = inputs["past"].data();
        counts() = {};
        for (int token = 2; token < 64; ++token)
            inputs["past"] = s.run(inputs).at(0);
        CHECK(inputs["past"].data() == buffer);
        CHECK(counts().allocations == 0);
        CHECK(counts().instantiations == 0);

        inputs["past"] = s.run(inputs).at(0);
        CHECK(inputs["past"].data() != buffer);
        CHECK(counts().instantiations == 0);
        CHECK(s.to_host(inputs["past"]).to_vector<float>().at(65 * 4) == 5);
    });
}

} // namespace
} // namespace ingot::runtime::test
