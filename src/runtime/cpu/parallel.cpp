#include "src/runtime/cpu/parallel.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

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

} // namespace ingot::runtime
