#include "programs.hpp"

#include <ingot/device.hpp>

#include <doctest/doctest.h>

#include <cmath>
#include <future>

namespace ingot::runtime::test {
namespace {

argument view(const argument& whole, std::vector<expr> dims, std::int64_t first,
              std::vector<std::int64_t> strides = {}) {
    return {shape(float_type, std::move(dims)), whole.data() + (first * 4), whole.owner(), std::move(strides),
            whole.device()};
}

/// Its first kernel writes one element of a scratch buffer, and its second one of the output. Both have four.
executable poking_program(const std::string& family, int in_scratch, int in_output) {
    host_program program = empty_program(family);
    program.guard_memory = true;
    program.outputs = {{"y", shape(float_type, {4})}};
    program.scratch = {{0, 16}};
    program.steps = {make_step("first", poke_kernel, 1, {scratch(0), expr(in_scratch)}),
                     make_step("second", poke_kernel, 1, {output(0), expr(in_output)})};
    return make_executable(program);
}

TEST_CASE("one session serves sizes that grow, shrink, are empty, and outnumber its cache") {
    on_each_device([](const std::string& family) {
        session s = make_executable(chain_program(family)).create_session();
        std::vector<std::int64_t> sizes = {1, 5000, 0, 7};
        for (int rows = 0; rows < 300; ++rows)
            sizes.push_back(rows % 280);
        for (const std::int64_t rows : sizes) {
            const argument x = counting(rows, 3);
            const argument y = counting(rows, 3, 7);
            const argument z = s.run({{"x", x}, {"y", y}}).at(0);
            REQUIRE(z.get_shape() == x.get_shape());
            REQUIRE(z.to_vector<float>() == chain_result(x, y));
        }
    });
}

TEST_CASE("sizes that were good before do not let a bad call through") {
    session s = make_executable(chain_program("cpu")).create_session();
    const argument x = counting(2, 3);
    s.run({{"x", x}, {"y", x}});
    const argument integers(shape(int32_type, {2, 3}));
    CHECK_THROWS_WITH(s.run({{"x", x}, {"y", integers}}), doctest::Contains("input 'y' is int32[2, 3]"));
    CHECK_THROWS_WITH(s.run({{"x", x}, {"y", x}, {"w", x}}), doctest::Contains("there is no input 'w'"));
    CHECK_THROWS_WITH(s.run({{"x", x}, {"w", x}}), doctest::Contains("there is no input 'w'"));
    CHECK_THROWS_WITH(s.run({{"x", x}}), doctest::Contains("input 'y' is missing"));
}

TEST_CASE("weights, copies, shared slots and variants") {
    on_each_device([](const std::string& family) {
        const expr n = expr::symbol("n", {0, 4});
        const shape s(float_type, {1, n});
        host_program program = empty_program(family);
        program.inputs = {{"x", s}};
        program.outputs = {{"y", s}, {"same", s}};
        program.weights = {literal(counting(1, 4, 10)), literal(view(counting(1, 5, 99), {4}, 1))};
        program.scratch = {{0, 0}, {0, n * 4}, {1, n * 4}};
        launch_step last = make_step("last", subtract_kernel, n, {scratch(1), weight(1), output(0), n});
        launch_variant if_even = last.variants.front();
        if_even.guard = equal(n % 2, 0);
        if_even.binary = add_kernel;
        last.variants.insert(last.variants.begin(), if_even);
        program.steps = {make_step("first", add_kernel, n, {input(0), weight(0), scratch(1), n}),
                         copy_step{input(0), output(1), n * 4}, last};

        const executable exe = make_executable(program);
        CHECK(exe.kernels().size() == 2);
        const std::vector<argument> even = exe.eval({{"x", counting(1, 2)}});
        CHECK(even.at(0).to_vector<float>() == floats{110, 113});
        CHECK(even.at(1).to_vector<float>() == floats{0, 1});
        CHECK(exe.eval({{"x", counting(1, 3)}}).at(0).to_vector<float>() == floats{-90, -89, -88});
    });
}

TEST_CASE("strided and misaligned tensors, on the host and on the device") {
    on_each_device([](const std::string& family) {
        session s = make_executable(chain_program(family)).create_session();
        const argument host = counting(20, 20);
        const argument y = counting(9, 10);
        const argument z = view(s.allocate(host.get_shape()), {9, 10}, 3);
        const std::vector<std::vector<std::int64_t>> layouts = {{10, 1}, {1, 20}, {20, 2}, {0, 1}, {-20, -1}, {20, 0}};
        for (const argument& whole : {host, s.to_device(host)}) {
            for (const auto& strides : layouts) {
                const argument x = view(whole, {9, 10}, 201, strides);
                const argument expected = view(host, {9, 10}, 201, strides);
                s.run_async({{"x", x}, {"y", y}}, {z});
                s.synchronize();
                CHECK(s.to_host(z).to_vector<float>() == chain_result(expected, y));
                CHECK(to_host(x) == expected.contiguous());
            }
        }
    });
}

TEST_CASE("outputs that cannot be written are refused") {
    on_each_device([](const std::string& family) {
        host_program program = chain_program(family);
        program.outputs.push_back({"w", program.outputs.front().type});
        session s = make_executable(program).create_session();
        const argument memory = s.allocate(shape(float_type, {64}));
        const auto at = [&](int first) { return view(memory, {2, 2}, first); };
        const parameter_map inputs = {{"x", at(0)}, {"y", view(memory, {2, 2}, 12, {-4, 1})}};

        CHECK_NOTHROW(s.run_async(inputs, {at(4), at(14)}));
        CHECK_THROWS_WITH(s.run_async(inputs, {at(3), at(20)}), doctest::Contains("output 'z' overlaps input 'x'"));
        CHECK_THROWS_WITH(s.run_async(inputs, {at(20), at(5)}), doctest::Contains("output 'w' overlaps input 'y'"));
        CHECK_THROWS_WITH(s.run_async(inputs, {at(20), at(23)}), doctest::Contains("output 'w' overlaps output 'z'"));
        CHECK_THROWS_WITH(s.run_async(inputs, {at(20)}), doctest::Contains("the program has 2 outputs"));
        CHECK_THROWS_WITH(s.run_async(inputs, {at(20), view(memory, {4}, 30)}),
                          "output 'w' is float[2, 2] for these inputs, but the tensor for it is float[4]");
        CHECK_THROWS_WITH(s.run_async(inputs, {at(20), view(memory, {2, 2}, 30, {1, 2})}),
                          doctest::Contains("must be row-major"));
    });
}

TEST_CASE("a tensor on another device is refused") {
    on_each_device([](const std::string& family) {
        const argument x = counting(2, 2);
        const argument elsewhere(x.get_shape(), x.data(), nullptr, {}, {device_kind::hip, 1});
        CHECK_THROWS_WITH(make_executable(chain_program(family)).eval({{"x", x}, {"y", elsewhere}}),
                          doctest::Contains("input 'y' is on hip:1, but this session runs on"));
    });
}

TEST_CASE("guards catch a write outside a buffer, and what is not written stays NaN") {
    on_each_device([](const std::string& family) {
        const floats y = poking_program(family, 3, 3).eval({}).at(0).to_vector<float>();
        CHECK(std::isnan(y.at(2)));
        CHECK(y.at(3) == 1);
        CHECK_THROWS_WITH(poking_program(family, 4, 0).eval({}),
                          "a write past the end of scratch buffer 0, which kernel first writes: at byte 16 of its 16");
        CHECK_THROWS_WITH(poking_program(family, 0, 100).eval({}),
                          doctest::Contains("past the end of output 0 'y', which kernel second writes: at byte 400"));
        CHECK_THROWS_WITH(
            poking_program(family, 0, -1).eval({}),
            doctest::Contains("before the start of output 0 'y', which kernel second writes: at byte -4"));
    });
}

TEST_CASE("a profile has each launch's work at the sizes of the call") {
    on_each_device([](const std::string& family) {
        session s = make_executable(chain_program(family)).create_session();
        const std::vector<kernel_timing> timings = s.profile({{"x", counting(5, 20)}, {"y", counting(5, 20)}}, 3);
        REQUIRE(timings.size() == 3);
        CHECK(timings[2].bytes == 1200);
        CHECK(timings[2].flops == 100);
        if (family != "cpu")
            CHECK(timings[2].seconds * 1e6 == doctest::Approx(1));
    });
}

TEST_CASE("threads share an executable") {
    const executable exe = make_executable(chain_program("cpu"));
    const auto call = [&](int rows) {
        const argument x = counting(rows, 50);
        bool same = true;
        for (int i = 0; i < 10; ++i)
            same = same && exe.eval({{"x", x}, {"y", x}}).at(0).to_vector<float>() == chain_result(x, x);
        return same;
    };
    std::vector<std::future<bool>> results;
    for (int rows = 1; rows <= 4; ++rows)
        results.push_back(std::async(std::launch::async, call, rows));
    for (std::future<bool>& result : results)
        CHECK(result.get());
}

TEST_CASE("code that does not load is an error, even after other code did from the same descriptor") {
    host_program program = chain_program("cpu");
    const session kept = make_executable(program).create_session();
    program.binaries = {{"add", "not a library"}};
    CHECK_THROWS_WITH(make_executable(program).create_session(), doctest::Contains("cannot load a kernel's code"));
}

} // namespace
} // namespace ingot::runtime::test
