#include "src/runtime/device/cpu/parallel.hpp"

#include <ingot/error.hpp>
#include <ingot/interrupt.hpp>
#include <ingot/threads.hpp>

#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <latch>
#include <thread>
#include <vector>

namespace {

using ingot::runtime::parallel_ranges;

class with_threads {
public:
    explicit with_threads(int count) { ingot::set_threads(count); }
    with_threads(const with_threads&) = delete;
    with_threads& operator=(const with_threads&) = delete;
    ~with_threads() { ingot::set_threads(before_); }

private:
    int before_ = ingot::get_threads();
};

} // namespace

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

TEST_CASE("all threads take part, with the caller's rounding, also after they have slept") {
    const with_threads five(5);
    for (const int rounding : {FE_UPWARD, FE_TONEAREST}) {
        std::fesetround(rounding);
        std::latch all_here(5);
        std::atomic<int> agreeing = 0;
        parallel_ranges(5, [&](std::int64_t /*begin*/, std::int64_t /*end*/) {
            agreeing += std::fegetround() == rounding ? 1 : 0;
            all_here.arrive_and_wait();
        });
        CHECK(agreeing == 5);
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
}

TEST_CASE("many callers run nested loops while the number of threads changes") {
    const with_threads four(4);
    constexpr int callers = 70;
    constexpr int rounds = 10;
    std::atomic<std::int64_t> items = 0;
    const auto inner = [&](std::int64_t begin, std::int64_t end) { items += end - begin; };
    const auto outer = [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t i = begin; i < end; ++i)
            parallel_ranges(11, inner);
    };
    std::vector<std::jthread> threads(callers);
    for (std::jthread& caller : threads) {
        caller = std::jthread([&] {
            for (int round = 0; round < rounds; ++round) {
                ingot::set_threads(1 + (round % 4));
                parallel_ranges(7, outer);
            }
        });
    }
    threads.clear();
    CHECK(items == callers * rounds * 7 * 11);
}

TEST_CASE("a failure in any range reaches the caller") {
    const with_threads three(3);
    const auto fail_at_end = [](std::int64_t /*begin*/, std::int64_t end) {
        if (end == 1000)
            ingot::fail("the last range");
    };
    CHECK_THROWS_WITH(parallel_ranges(1000, fail_at_end), "the last range");
}

TEST_CASE("an interrupt stops a loop between its ranges") {
    const with_threads two(2);
    const ingot::interrupt_scope scope([] { ingot::fail("stopped"); });
    std::atomic<int> ranges = 0;
    const auto slow = [&](std::int64_t /*begin*/, std::int64_t /*end*/) {
        ++ranges;
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
    };
    CHECK_THROWS_WITH(parallel_ranges(64, slow), "stopped");
    CHECK(ranges < 64);
}
