#pragma once

#include "src/runtime/device/device.hpp"
#include "targets/kernel/simulation.hpp"
#include "targets/sim/role_state.hpp"
#include "targets/sim/shared_memory.hpp"

#include <cstring>
#include <functional>
#include <memory>
#include <span>

namespace ingot::sim {

class block;
class cluster;

/// An asynchronous copy that has not been waited for.
struct pending_copy {
    memory_access to;
    const char* from = nullptr;
    /// The rest arrive as zeros.
    std::uint32_t source_bytes = 0;
    /// How many groups the thread had committed when it began.
    std::int64_t group = 0;
};

/// One GPU thread. It is a fiber, which runs until it needs other threads.
struct thread : kernel::simulated_thread {
    static constexpr std::int32_t finished = -1;

    block* owner = nullptr;
    int index = 0;
    void* fiber = nullptr;
    /// It has not begun, or the threads that it waited for have come.
    bool is_released = false;

    /// The call of an intrinsic in which it is.
    std::int32_t site = finished;
    const char* operands = nullptr;
    char* results = nullptr;

    std::vector<pending_copy> copies;
    std::int64_t committed_groups = 0;
    /// The kernel before this one may still be running, as far as this thread knows.
    bool is_early = false;

    /// Throws if it is too early for an access through this parameter.
    void check_order(std::int64_t parameter) const;

    /// Copies complete only here, and only those that must.
    void complete_copies(std::int64_t first_in_flight);

    template <class T>
    T operand(std::size_t byte_offset) const {
        T x;
        std::memcpy(&x, operands + byte_offset, sizeof(T));
        return x;
    }

    template <class T>
    void set_result(std::size_t index_of_result, T x) const {
        std::memcpy(results + (index_of_result * sizeof(T)), &x, sizeof(T));
    }
};

/// The threads that must all reach an intrinsic before it runs.
enum class scope : std::uint8_t { thread, warp, block };

struct intrinsic {
    std::string name;
    scope among = scope::thread;
    std::function<void(block&, std::span<thread>)> run;
    /// If there is one, a thread waits until it holds. Where it never will, `run` is called to report the deadlock.
    std::function<bool(block&, const thread&)> is_ready;
    /// If there is one, a thread runs it before it waits.
    std::function<void(block&, const thread&)> on_entry;
    /// Only kernels whose warps have different roles use it.
    bool is_for_roles = false;
    /// In a kernel that uses it, whole warps may meet at different barriers.
    bool staggers_warps = false;
};

template <class Body>
intrinsic for_one_thread(std::string name, Body body) {
    return {std::move(name), scope::thread, [body](block& b, std::span<thread> one) { body(b, one.front()); }};
}

/// All that a block needs to know of its kernel.
struct kernel_code {
    kernel::simulated_entry entry = nullptr;
    std::vector<const intrinsic*> sites;
    int threads = 0;
    int warp_size = 0;
    std::uint32_t shared_bytes = 0;
    int cluster_blocks = 1;
    std::vector<runtime::tensor_map> tensor_maps;
    /// Set if the kernel overlaps the one before it: for each parameter, whether it may be read before the wait.
    const char* is_constant = nullptr;
};

/// Runs the block of one rank in each of its cluster's turns. A fault of the kernel throws.
class block {
public:
    block(const kernel_code& code, const runtime::launch& work, cluster& home, int rank);
    block(const block&) = delete;
    block& operator=(const block&) = delete;

    void start(std::int32_t index);
    /// Runs until it has finished, or some threads wait for what is not ready. False if none could go on.
    bool advance();
    bool is_finished() const { return is_finished_; }
    /// Throws if a thread is waiting.
    void report_deadlock();

    cluster& home() const { return home_; }
    int rank() const { return rank_; }
    std::int32_t index() const { return index_; }
    const runtime::launch& work() const { return work_; }
    shared_memory& shared() { return shared_; }
    const kernel_code& code() const { return code_; }
    /// Only for intrinsics that are `is_for_roles`.
    role_state& groups() { return *groups_; }

private:
    /// The functions that run on a fiber.
    struct fiber_side;

    bool is_stalled(const thread& t) const;
    bool run_warp(std::span<thread> warp);
    void require_together(std::span<const thread> group, const thread& waiting) const;
    void require_at_barrier(const thread& waiting) const;

    const kernel_code& code_;
    const runtime::launch& work_;
    cluster& home_;
    int rank_;
    shared_memory shared_;
    std::unique_ptr<role_state> groups_;
    std::vector<thread> threads_;
    std::int32_t index_ = 0;
    bool is_finished_ = false;
    void* scheduler_ = nullptr;
    std::exception_ptr fault_;
};

} // namespace ingot::sim
