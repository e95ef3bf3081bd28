#include "src/runtime/cpu/parallel.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>

namespace ingot::runtime {

void parallel_ranges(std::int64_t count, const std::function<void(std::int64_t, std::int64_t)>& body) {
    if (count <= 1) {
        if (count == 1)
            body(0, 1);
        return;
    }

    // Kernels keep their tiles on the stack. Of all such requests in a process, the largest holds.
    constexpr std::size_t worker_stack_bytes = std::size_t{8} << 20U;
    static const tbb::global_control stacks(tbb::global_control::thread_stack_size, worker_stack_bytes);

    using range = tbb::blocked_range<std::int64_t>;
    // A caller that is a TBB task itself may hold a lock, so while it waits it must not take up its own other tasks.
    tbb::this_task_arena::isolate(
        [&] { tbb::parallel_for(range(0, count), [&](const range& part) { body(part.begin(), part.end()); }); });
}

void parallel_long_ranges(std::int64_t count, const std::function<void(std::int64_t, std::int64_t)>& body) {
    constexpr std::int64_t long_enough = 8;
    constexpr std::int64_t most_for_a_thread = 16;
    const std::int64_t threads = count > 1 ? tbb::this_task_arena::max_concurrency() : 1;
    const std::int64_t for_a_thread = std::clamp<std::int64_t>(count / (threads * long_enough), 1, most_for_a_thread);
    const std::int64_t ranges = std::min(count, threads == 1 ? 1 : threads * for_a_thread);
    const auto start = [&](std::int64_t i) { return i * (count / ranges) + i * (count % ranges) / ranges; };
    // With only two references in it, the function needs no allocation.
    parallel_ranges(ranges, [&body, &start](std::int64_t begin, std::int64_t end) { body(start(begin), start(end)); });
}

} // namespace ingot::runtime
