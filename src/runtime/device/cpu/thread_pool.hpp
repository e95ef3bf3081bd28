#pragma once

#include "src/runtime/device/cpu/parallel.hpp"

#include <array>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <vector>

namespace ingot::runtime {

/// The process's worker threads. Any number of callers share them; each works on its own loop, and on no other.
/// A thread starts on the same share of every loop, which keeps its data in its caches, and then steals from the rest.
///
/// A forked child has none of its parent's threads, so it abandons the pool and makes another. The pools of libraries
/// such as oneTBB and OpenMP cannot do that.
class thread_pool {
public:
    static thread_pool& of_process();

    /// The number of threads that work on one loop, with its caller.
    int size();
    void resize(int threads);

    /// Cuts 0 to `count` into even pieces, at most `count`, and calls `body` for each.
    void run(std::int64_t count, std::int64_t pieces, const range_body& body);

private:
    class loop;

    /// Where a caller offers its loop. The loop lives until its bit of `open_` is clear and it has no visitors.
    struct alignas(64) slot {
        loop* offered = nullptr;
        std::atomic<int> visitors = 0;
        std::atomic<bool> caller_sleeps = false;
    };
    static constexpr std::size_t slot_count = 64;

    std::size_t take_slot();
    void wait_for_visitors(slot& place);
    void wake_workers(int wanted);
    void start_workers();

    void serve(int worker);
    bool is_surplus(int worker) const { return worker + 1 >= size_; }
    void visit(int worker, bool has_slept);
    void sleep(std::unique_lock<std::mutex>& lock, int worker);

    std::array<slot, slot_count> slots_;
    /// A bit for each slot: whether a caller has it, and whether its loop may have pieces left.
    alignas(64) std::atomic<std::uint64_t> taken_ = 0;
    alignas(64) std::atomic<std::uint64_t> open_ = 0;

    /// These change only under the mutex. The size is 0 until it is first needed.
    alignas(64) std::atomic<int> size_ = 0;
    std::atomic<int> workers_ = 0;
    std::atomic<int> sleepers_ = 0;
    int wakeups_ = 0;
    std::vector<bool> is_running_;
    std::mutex mutex_;
    std::condition_variable work_offered_;
    std::condition_variable visitors_left_;
};

} // namespace ingot::runtime
