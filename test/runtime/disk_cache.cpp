#include "src/runtime/saved/disk_cache.hpp"

#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <future>
#include <vector>

namespace ingot::runtime {
namespace {

namespace fs = std::filesystem;

struct temporary_folder {
    std::string path = fs::temp_directory_path() / "ingot-test-XXXXXX";

    temporary_folder() { REQUIRE(mkdtemp(path.data()) != nullptr); }
    ~temporary_folder() { fs::remove_all(path); }

    std::vector<fs::path> files() const {
        std::vector<fs::path> found;
        for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path))
            if (entry.is_regular_file())
                found.push_back(entry.path());
        return found;
    }
};

TEST_CASE_FIXTURE(temporary_folder, "the cache makes a value once") {
    int made = 0;
    const auto make = [&] { return std::string(made++, 'x'); };
    CHECK(disk_cache(path).get("empty", make).empty());
    CHECK(disk_cache(path).get("other", make) == "x");
    CHECK(disk_cache(path).get("empty", make).empty());
    CHECK(made == 2);
    CHECK_FALSE(disk_cache().find("empty"));
}

TEST_CASE_FIXTURE(temporary_folder, "the cache keeps to its limit, and drops what was used longest ago") {
    const std::uint64_t limit = disk_cache::shard_count * 3500;
    const disk_cache cache(path, limit);
    const std::string value(1000, 'v');
    cache.store("used", value);
    const fs::path foreign = files().at(0).parent_path() / "notes.txt";
    std::ofstream(foreign) << "mine";
    cache.store("unused", value);
    for (int i = 0; i < 4000; ++i) {
        // File times are too coarse to order one write after another.
        for (const fs::directory_entry& neighbour : fs::directory_iterator(foreign.parent_path()))
            fs::last_write_time(neighbour, neighbour.last_write_time() - std::chrono::hours(1));
        REQUIRE(cache.find("used"));
        cache.store(std::to_string(i), value);
    }
    cache.store("too large", std::string(4000, 'v'));

    std::uint64_t bytes = 0;
    for (const fs::path& file : files())
        bytes += fs::file_size(file);
    CHECK(bytes <= limit);
    CHECK(bytes > limit / 2);
    CHECK_FALSE(cache.find("unused"));
    CHECK_FALSE(cache.find("too large"));
    CHECK(fs::exists(foreign));
}

TEST_CASE_FIXTURE(temporary_folder, "a reader of the cache sees a whole value while others replace it") {
    const disk_cache cache(path);
    cache.store("key", std::string(50'000, 'a'));
    const auto work = [&](char letter) {
        int torn = 0;
        for (int i = 0; i < 50; ++i) {
            cache.store("key", std::string(50'000, letter));
            const std::string found = cache.find("key").value_or("absent");
            torn += found != std::string(50'000, found[0]) ? 1 : 0;
        }
        return torn;
    };
    std::vector<std::future<int>> threads;
    for (const char letter : {'a', 'b', 'c', 'd'})
        threads.push_back(std::async(std::launch::async, work, letter));
    for (std::future<int>& thread : threads)
        CHECK(thread.get() == 0);
    CHECK(files().size() == 1);
}

} // namespace
} // namespace ingot::runtime
