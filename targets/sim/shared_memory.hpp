#pragma once

#include "targets/sim/access_log.hpp"

#include <ingot/error.hpp>

#include <array>
#include <functional>
#include <vector>

namespace ingot::sim {

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void report_shared(const memory_access& what, const Parts&... parts) {
    fail("thread ", what.thread, what.writes ? " writes " : " reads ", what.bytes, " bytes at address ",
         static_cast<std::int32_t>(what.address), " of shared memory", parts...);
}

/// A block's shared memory, with a record of who last touched each part of it. An access that is at fault throws.
class shared_memory {
public:
    shared_memory(std::uint32_t bytes, int warp_size);

    /// Forgets all that was written, for the next block.
    void reset();
    /// Orders all earlier accesses before all later ones.
    void pass_barrier() { epoch_ = ++now_; }
    /// The same among the lanes of this thread's warp.
    void pass_warp_barrier(int thread) { warp_met_at_.at(thread / warp_size_) = ++now_; }
    /// The time of the last `pass_barrier`.
    std::uint32_t epoch() const { return epoch_; }

    char* access(const memory_access& what);
    /// A read that one thread addresses, but whose data other threads receive.
    const char* read_for_warp(const memory_access& what);

    /// From `begin_copy` on, any access to those bytes is a fault. `end_copy` counts as the thread's write.
    void begin_copy(const memory_access& what);
    char* end_copy(const memory_access& what);

    /// From `hand_over` on, the bytes count as written long ago, and the watcher is told of each access to them.
    void set_watcher(std::function<void(const memory_access&)> watcher) { watcher_ = std::move(watcher); }
    char* hand_over(const memory_access& what);
    /// The time of the last access to any of these bytes, or 0.
    std::uint32_t last_touched(const memory_access& what);

    /// From now on the log finds the races, and not the epochs. The engines' accesses need one; see `access_log`.
    void set_log(access_log* log) { log_ = log; }
    char* begin_engine_read(const memory_access& what);
    char* engine_write(const memory_access& what, int sender, std::size_t counter, std::uint32_t done_at);

private:
    static constexpr std::uint32_t long_ago = 1;
    static constexpr std::int16_t several_warps = -1;

    /// Times count barriers; 0 is never. A reader is a thread, `lanes_of` one, or `several_warps`. As a writer,
    /// that stands for atomics.
    struct history {
        std::uint32_t written_at = 0;
        std::uint32_t read_at = 0;
        std::int16_t writer = 0;
        std::int16_t reader = 0;
        bool awaits_copy = false;
        bool is_watched = false;
    };

    struct alignas(128) line {
        char bytes[128];
    };

    template <class Visit>
    char* for_each_history(const memory_access& what, Visit visit);
    template <class Visit>
    char* record(const memory_access& what, Visit visit);
    std::int16_t lanes_of(int thread) const { return static_cast<std::int16_t>(-2 - (thread / warp_size_)); }
    /// True if no barrier orders an access by `other` at that time before one of this thread's.
    bool races(int thread, int other, std::uint32_t time) const;
    void halve_grain();
    void record_read(history& past, const memory_access& what, std::int16_t reader) const;
    void record_write(history& past, const memory_access& what) const;
    void record_atomic(history& past, const memory_access& what) const;

    std::uint32_t bytes_;
    std::vector<line> data_;
    /// One history serves `1 << grain_` bytes. It shrinks to the finest access seen, so most accesses touch only one.
    unsigned grain_ = 4;
    std::vector<history> histories_;
    int warp_size_;
    std::uint32_t now_ = long_ago + 1;
    std::uint32_t epoch_ = now_;
    std::array<std::uint32_t, 32> warp_met_at_{};
    std::function<void(const memory_access&)> watcher_;
    access_log* log_ = nullptr;
};

} // namespace ingot::sim
