// Device code and host functions that ops bring, on the stand-ins for the drivers. Those run their own kernel of the
// name that the code has.

#include "fake_gpu.hpp"
#include "kernels.hpp"
#include "targets/hip/chips.hpp"
#include "targets/kernel/compile.hpp"
#include "test/own_ops.hpp"

#include <ingot/ingot.hpp>

#include <doctest/doctest.h>

namespace ingot::test {
namespace {

using fake_gpu::counts;

std::string code_object_for(const char* chip) {
    kernel::function f{hip::describe_chip(chip).machine, "add"};
    f.set_threads(block_size);
    const kernel::buffer a = f.add_buffer_parameter(float_type, false);
    const kernel::buffer b = f.add_buffer_parameter(float_type, false);
    const kernel::buffer sum = f.add_buffer_parameter(float_type, true);
    f.loop(0, f.add_integer_parameter(), 1, [&](const kernel::value& i) { sum.store(i, a.load(i) + b.load(i)); });
    return kernel::compile(f).code;
}

struct brought_add {
    static constexpr std::string_view name = "brought_add";

    shape compute_shape(const input_shapes& inputs) const { return inputs[0]; }
    void external_kernel(external_call& call) const {
        const expr n = call.input_shapes()[0].element_count();
        external_call::device_code code{
            .code =
                ".version 7.5 .target sm_80 .entry add(.param .u64 a, .param .u64 b, .param .u64 c, .param .u64 n) {}",
            .entry = "add",
            .grid = {ceil_div(n, block_size)},
            .threads = block_size,
            .shared_bytes = 128,
            .arguments = {external_call::input(0), external_call::input(1), external_call::output(), n}};
        call.ptx(code);
        static const std::array objects{code_object_for("gfx1100"), code_object_for("gfx942")};
        for (const std::string& object : objects) {
            code.code = object;
            call.code_object(code);
        }
    }
};

/// 4 x, with `middle` between the two doublings.
program doubled_twice(const std::optional<operation>& middle) {
    program p;
    module& m = *p.get_main_module();
    instruction_ref x = m.add_parameter("x", {float_type, {expr::symbol("n")}});
    x = m.add_instruction(brought_add{}, x, x);
    if (middle)
        x = m.add_instruction(*middle, x);
    m.add_instruction(brought_add{}, x, x);
    return p;
}

argument ones(std::int64_t count) { return argument::from_values({float_type, {count}}, std::vector<float>(count, 1)); }

std::vector<float> multiples_of_four(std::size_t count) {
    std::vector<float> values(count, 4);
    std::partial_sum(values.begin(), values.end(), values.begin());
    return values;
}

void on_each_gpu(const std::function<void(const target&)>& body) {
    SUBCASE("hip") { body(make_target("hip")); }
#ifdef HAS_FAKE_CUDA
    SUBCASE("cuda") { body(make_target("cuda")); }
#endif
    CHECK(counts().forbidden_calls == 0);
}

TEST_CASE("device code is saved, and replays as one graph at every size") {
    on_each_gpu([](const target& t) {
        session s = load_buffer(doubled_twice({}).compile(t).to_bytes()).create_session();
        const fake_gpu::counters before = counts();
        for (const std::int64_t n : {3, 200, 65})
            CHECK(s.run({{"x", ones(n)}})[0].to_vector<float>() == std::vector<float>(n, 4));
        CHECK(counts().instantiations == before.instantiations + 1);
        CHECK(counts().replays == before.replays + 3);
        CHECK(counts().direct_launches == before.direct_launches);
        CHECK(s.profile({{"x", ones(3)}}, 1).at(1).seconds > 0);
    });
}

TEST_CASE("a host function runs in the stream between two graphs, and a warm call does not wait") {
    on_each_gpu([](const target& t) {
        session s = doubled_twice(running_sum{}).compile(t).create_session();
        for (const std::int64_t n : {3, 200, 65})
            CHECK(s.run({{"x", ones(n)}})[0].to_vector<float>() == multiples_of_four(n));
        const argument x = s.to_device(ones(100));
        const argument y = s.allocate(x.get_shape());
        const fake_gpu::counters before = counts();
        s.run_async({{"x", x}}, {y}, nullptr);
        CHECK(counts().host_waits == before.host_waits);
        CHECK(counts().allocations == before.allocations);
        CHECK(counts().instantiations == before.instantiations);
        CHECK(counts().replays == before.replays + 2);
        CHECK(s.to_host(y).to_vector<float>() == multiples_of_four(100));
        CHECK(s.profile({{"x", x}}, 1).size() == 3);

        const argument bad = argument::from_values({float_type, {2}}, std::vector<float>{1, NAN});
        CHECK_THROWS_WITH(s.run({{"x", bad}}), "running_sum: its host function failed: element 1 is NaN");
        CHECK(s.run({{"x", ones(2)}})[0].to_vector<float>() == multiples_of_four(2));
    });
}

TEST_CASE("a caller's graph replays a host function, also after the executable has gone") {
    on_each_gpu([](const target& t) {
        std::optional<session> s = doubled_twice(running_sum{}).compile(t).create_session();
        const argument x = s->to_device(ones(70));
        const argument y = s->allocate(x.get_shape());
        fake_gpu::stream capturing{.capture = 1};
        s->run_async({{"x", x}}, {y}, &capturing);
        const fake_gpu::captured_graph graph = capturing.end_capture();
        s.reset();
        for (int turn = 0; turn < 2; ++turn) {
            fake_gpu::fill(y.data(), 0, y.get_shape().bytes());
            CHECK(graph.replay() == 0);
            CHECK(to_host(y).to_vector<float>() == multiples_of_four(70));
        }
    });
}

} // namespace
} // namespace ingot::test
