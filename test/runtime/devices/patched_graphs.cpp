// Calls in which most launches change, on the stand-in for the CUDA driver.
#include "fake_gpu.hpp"
#include "kernels.hpp"
#include "programs.hpp"

#include <ingot/warning.hpp>

#include <doctest/doctest.h>

#include <thread>

#ifdef HAS_FAKE_CUDA
namespace ingot::runtime::test {
namespace {

using fake_gpu::counts;

constexpr int copies = 30;

/// `chain_program`, in which a value also goes back and forth through tensor maps.
host_program long_program() {
    host_program program = chain_program("cuda");
    const expr n = program.inputs[0].type.element_count();
    const std::size_t mapped = program.binaries.size();
    program.binaries.push_back({.entry = "copy_mapped",
                                .code = "copy_mapped",
                                .threads = block_size,
                                .shared_bytes = 128,
                                .tensor_maps = {{.argument = 0, .rank = 1, .element_bytes = 4, .box = {8}}}});
    for (int i = 0; i < copies; ++i) {
        launch_step step = make_step("copy", add_kernel, n, {scratch(i % 2), expr(0), n, scratch(1 - (i % 2))});
        step.variants[0].binary = mapped;
        program.steps.insert(program.steps.begin() + 1 + i, step);
    }
    return program;
}

bool runs_right(session& s, std::int64_t rows) {
    const argument x = counting(rows, 20, static_cast<float>(rows));
    const argument y = counting(rows, 20, 5);
    return s.run({{"x", x}, {"y", y}}).at(0).to_vector<float>() == chain_result(x, y);
}

/// Another thread builds the graph.
void run_until(session& s, const std::function<bool()>& is_done) {
    for (int call = 0; call < 20000 && !is_done(); ++call) {
        REQUIRE(runs_right(s, 40 - (call % 2)));
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    REQUIRE(is_done());
}

session patching_session(host_program program = long_program()) {
    session s = make_executable(std::move(program)).create_session();
    counts().patches = 0;
    run_until(s, [] { return counts().patches > 0; });
    return s;
}

TEST_CASE("a call with new sizes is one graph, which the GPU patches") {
    session s = patching_session();
    counts() = {};
    for (const int rows : {3, 17, 1, 38, 2})
        CHECK(runs_right(s, rows));
    CHECK(counts().replays == 5);
    CHECK(counts().direct_launches == 0);
    CHECK(counts().updates == 0);
    CHECK(counts().instantiations == 0);
    CHECK(counts().allocations == 0);
    // Each call has two different tensor maps.
    CHECK(counts().encoded_maps == 2 * 5);
}

TEST_CASE("a repeated call takes the usual graph, and new sizes go on from what the patched one holds") {
    session s = patching_session();
    CHECK(runs_right(s, 7));
    counts() = {};
    CHECK(runs_right(s, 7));
    CHECK(runs_right(s, 7));
    CHECK(counts().patches == 0);
    CHECK(counts().instantiations == 1);
    for (const int rows : {9, 9, 7, 300, 7, 7})
        CHECK(runs_right(s, rows));
    CHECK(counts().direct_launches == 0);
}

TEST_CASE("calls that repeat from the start build no graph for patching") {
    counts() = {};
    {
        session s = make_executable(long_program()).create_session();
        for (int call = 0; call < 3; ++call)
            CHECK(runs_right(s, 7));
    }
    CHECK(counts().instantiations == 1);
}

TEST_CASE("patches that the GPU has not read yet keep their memory") {
    session s = patching_session();
    counts() = {};
    fake_gpu::played().is_busy = true;
    for (const int rows : {3, 4, 5})
        CHECK(runs_right(s, rows));
    fake_gpu::played().is_busy = false;
    for (const int rows : {3, 4, 5, 6, 7})
        CHECK(runs_right(s, rows));
    CHECK(counts().allocations == 3);
}

TEST_CASE("a call that fails halfway through its patches leaves the next one right") {
    host_program program = long_program();
    expr& blocks = std::get<launch_step>(program.steps.back()).variants[0].grid[0];
    blocks = select(equal(program.inputs[0].type.dims()[0], 13), std::int64_t{1} << 32, blocks);
    session s = patching_session(std::move(program));
    CHECK(runs_right(s, 3));
    CHECK_THROWS_WITH(runs_right(s, 13), doctest::Contains("needs a grid of"));
    // It has as many elements as the call that failed.
    const argument x = counting(20, 13);
    CHECK(s.run({{"x", x}, {"y", x}}).at(0).to_vector<float>() == chain_result(x, x));
}

TEST_CASE("a driver that refuses such graphs gets one warning, and the launches one by one") {
    static int warnings = 0;
    const warning_handler usual = set_warning_handler([](const std::string& message) {
        CHECK(message.starts_with("calls with new sizes are launched kernel by kernel"));
        ++warnings;
    });
    fake_gpu::played().has_updatable_nodes = false;
    session s = make_executable(long_program()).create_session();
    run_until(s, [] { return warnings > 0; });
    counts() = {};
    for (const int rows : {3, 4, 5})
        CHECK(runs_right(s, rows));
    CHECK(counts().direct_launches == 3 * (copies + 3));
    CHECK(warnings == 1);
    fake_gpu::played().has_updatable_nodes = true;
    set_warning_handler(usual);
}

TEST_CASE("nothing of a patched graph outlives its session, even while it is being built") {
    const auto held = [] {
        return std::array{counts().live_allocations, counts().live_handles, counts().live_modules};
    };
    const auto at_start = held();
    patching_session();
    CHECK(held() == at_start);
    {
        session s = make_executable(long_program()).create_session();
        CHECK(runs_right(s, 4));
        CHECK(runs_right(s, 3));
    }
    CHECK(held() == at_start);
}

} // namespace
} // namespace ingot::runtime::test
#endif
