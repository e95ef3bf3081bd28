#pragma once

#include "targets/sim/access.hpp"

#include <string>
#include <vector>

namespace ingot::sim {

/// A block's shared memory, with a record of who last touched each part of it. An access that is at fault throws.
class shared_memory {
public:
    explicit shared_memory(std::uint32_t bytes);

    /// Forgets all that was written, for the next block.
    void reset();
    /// Orders all earlier accesses before all later ones.
    void pass_barrier() { ++epoch_; }

    char* access(const memory_access& what);
    /// A read that one thread addresses, but whose data other threads receive.
    const char* read_for_warp(const memory_access& what);

    /// From `begin_copy` on, any access to those bytes is a fault. `end_copy` counts as the thread's write.
    void begin_copy(const memory_access& what);
    char* end_copy(const memory_access& what);

private:
    static constexpr std::int16_t several_threads = -1;

    /// Times count barriers from 1; 0 is never.
    struct history {
        std::uint32_t written_at = 0;
        std::uint32_t read_at = 0;
        std::int16_t writer = 0;
        std::int16_t reader = 0;
        bool awaits_copy = false;
    };

    struct alignas(128) line {
        char bytes[128];
    };

    template <class Visit>
    char* for_each_history(const memory_access& what, Visit visit);
    void halve_grain();
    void record_read(history& past, const memory_access& what, std::int16_t reader) const;
    void record_write(history& past, const memory_access& what) const;

    std::uint32_t bytes_;
    std::vector<line> data_;
    /// One history serves `1 << grain_` bytes. It shrinks to the finest access seen, so most accesses touch only one.
    unsigned grain_ = 4;
    std::vector<history> histories_;
    std::uint32_t epoch_ = 1;
};

} // namespace ingot::sim
