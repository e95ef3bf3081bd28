#include "src/runtime/device/cpu/parallel.hpp"

#include "src/base/stack.hpp"
#include "src/runtime/device/cpu/thread_pool.hpp"

#include <ingot/interrupt.hpp>
#include <ingot/threads.hpp>

#include <algorithm>

namespace ingot::runtime {
namespace {

void run_in_pieces(std::int64_t count, std::int64_t pieces, const range_body& body) {
    if (count <= 0)
        return;
    with_large_stack([&] {
        if (count == 1 || pieces == 1) {
            check_interrupt();
            body(0, count);
        } else {
            thread_pool::of_process().run(count, std::min(count, pieces), body);
        }
    });
}

} // namespace

void parallel_ranges(std::int64_t count, const range_body& body) {
    constexpr std::int64_t for_a_thread = 32;
    run_in_pieces(count, get_threads() * for_a_thread, body);
}

void parallel_long_ranges(std::int64_t count, const range_body& body) {
    constexpr std::int64_t long_enough = 8;
    constexpr std::int64_t most_for_a_thread = 16;
    // An interrupt waits for the ranges that are under way.
    constexpr std::int64_t longest = 128;
    const std::int64_t threads = get_threads();
    const std::int64_t for_balance =
        threads == 1 ? 1 : std::clamp<std::int64_t>(count / (threads * long_enough), 1, most_for_a_thread);
    run_in_pieces(count, threads * std::max(for_balance, count / (threads * longest)), body);
}

} // namespace ingot::runtime
