#include "src/runtime/cpu/parallel.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <vector>

TEST_CASE("long ranges cover each item once, and none is empty") {
    for (const std::int64_t count : {0, 1, 2, 3, 17, 100, 10007}) {
        std::vector<std::atomic<int>> visits(static_cast<std::size_t>(count));
        std::atomic<int> empty_ranges = 0;
        ingot::runtime::parallel_long_ranges(count, [&](std::int64_t begin, std::int64_t end) {
            empty_ranges += begin < end ? 0 : 1;
            for (std::int64_t i = begin; i < end; ++i)
                ++visits.at(static_cast<std::size_t>(i));
        });
        CHECK(empty_ranges == 0);
        CHECK(std::ranges::all_of(visits, [](const std::atomic<int>& times) { return times == 1; }));
    }
}
