// Long use, memory that runs out, and saved files, on the stand-ins for the GPU drivers.

#include "fake_gpu.hpp"
#include "programs.hpp"

#include <ingot/device.hpp>
#include <ingot/error.hpp>

#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>

#include <sys/stat.h>

namespace ingot::runtime::test {
namespace {

using fake_gpu::counts;

bool runs_right(session& s, std::int64_t rows, std::int64_t columns) {
    const argument x = counting(rows, columns);
    const argument y = counting(rows, columns, 5);
    return s.run({{"x", x}, {"y", y}}).at(0).to_vector<float>() == chain_result(x, y);
}

TEST_CASE("calls over changing sizes hold no more of a GPU as they go on, and nothing is left at the end") {
    on_each_gpu([](const std::string& family) {
        const auto held = [] { return std::pair(counts().live_allocations, counts().live_handles); };
        const auto at_start = held();
        {
            session s = make_executable(chain_program(family)).create_session();
            const auto run_all_sizes = [&] {
                for (int i = 0; i < 600; ++i)
                    REQUIRE(runs_right(s, 1 + (i % 20), 1 + (i / 20)));
            };
            run_all_sizes();
            const auto when_warm = held();
            run_all_sizes();
            CHECK(held() == when_warm);
        }
        CHECK(held() == at_start);
    });
}

TEST_CASE("a HIP graph is instantiated again after many updates, which only that frees") {
    const int at_start = counts().live_handles;
    session s = make_executable(chain_program("hip")).create_session();
    REQUIRE(runs_right(s, 2, 3));
    const int instantiations = counts().instantiations;
    // Each call updates three nodes.
    for (int i = 0; i < 3000; ++i)
        REQUIRE(runs_right(s, 1 + (i % 2), 3));
    CHECK(counts().instantiations - instantiations == 2);
    // Two graphs with their instances, and two events.
    CHECK(counts().live_handles - at_start == 6);
}

TEST_CASE("after a GPU has run out of memory, sessions and executables go on") {
    on_each_gpu([](const std::string& family) {
        const executable exe = make_executable(chain_program(family));
        host_program with_weights = chain_program(family);
        with_weights.weights = {literal(counting(100, 100))};
        const executable heavy = make_executable(with_weights);
        session s = exe.create_session();
        REQUIRE(runs_right(s, 2, 3));

        std::vector<argument> ballast;
        for (std::int64_t bytes = 1 << 30; bytes >= 4096;) {
            try {
                ballast.push_back(s.allocate(shape(uint8_type, {bytes})));
            } catch (const out_of_memory&) {
                bytes /= 2;
            }
        }
        CHECK_THROWS_AS(runs_right(s, 100, 100), out_of_memory);
        CHECK_THROWS_AS(heavy.create_session(), out_of_memory);
        CHECK(runs_right(s, 2, 3));

        ballast.clear();
        CHECK(runs_right(s, 100, 100));
        session later = heavy.create_session();
        CHECK(runs_right(later, 100, 100));
    });
}

TEST_CASE("a saved file runs on the GPU that it is loaded for, and is refused by another chip") {
    on_each_gpu([](const std::string& family) {
        host_program program = chain_program(family);
        const std::string bytes = make_executable(program).to_bytes();
        session s = load_buffer(bytes, {.device = 1}).create_session();
        CHECK(s.device().index == 1);
        CHECK(runs_right(s, 3, 50));
        CHECK_THROWS_WITH_AS(load_buffer(bytes, {.device = 2}).create_session(), doctest::Contains("no GPU number 2"),
                             device_error);

        program.chip = family == "hip" ? "gfx1100" : "sm_120";
        CHECK_THROWS_WITH_AS(load_buffer(make_executable(program).to_bytes()).create_session(),
                             doctest::Contains(program.chip.c_str()), device_error);
    });
}

#ifdef HAS_FAKE_CUDA
TEST_CASE("what NVIDIA's driver compiles is kept in the cache") {
    namespace fs = std::filesystem;
    std::string folder = fs::temp_directory_path() / "ingot-test-XXXXXX";
    REQUIRE(mkdtemp(folder.data()) != nullptr);
    setenv("INGOT_CACHE_DIR", folder.c_str(), 1);
    // An entry that is written again has another inode.
    const auto entries_after = [&](const host_program& program) {
        session s = make_executable(program).create_session();
        CHECK(runs_right(s, 2, 3));
        std::map<fs::path, ino_t> entries;
        for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder))
            if (struct stat status = {}; entry.is_regular_file() && stat(entry.path().c_str(), &status) == 0)
                entries[entry.path()] = status.st_ino;
        return entries;
    };

    host_program program = chain_program("cuda");
    program.use_cache = false;
    CHECK(entries_after(program).empty());
    program.use_cache = true;
    const auto first = entries_after(program);
    CHECK(first.size() == program.binaries.size());
    CHECK(entries_after(program) == first);
    setenv("INGOT_CACHE_DIR", "/dev/null", 1);
    fs::remove_all(folder);
}
#endif

} // namespace
} // namespace ingot::runtime::test
