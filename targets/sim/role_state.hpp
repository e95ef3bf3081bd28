#pragma once

#include "targets/sim/access_log.hpp"

#include <array>
#include <map>

namespace ingot::sim {

/// What an engine reads until a thread waits for the group that it is in.
struct engine_read {
    memory_access what;
    /// How many groups had been committed when it began.
    std::int64_t group = 0;
};

/// The engines' work that one thread has begun, or lane 0 for its warp.
struct engine_queue {
    std::vector<engine_read> reads;
    std::int64_t committed_groups = 0;

    /// Ends all but the newest `pending` groups.
    void wait(access_log& log, int pending) {
        std::erase_if(reads, [&](const engine_read& each) {
            const bool is_due = each.group < committed_groups - pending;
            if (is_due)
                log.end_engine_read(each.what);
            return is_due;
        });
    }
};

/// What the simulator keeps of a block whose warps have different roles.
struct role_state {
    struct named_barrier {
        int expected = 0;
        int arrived = 0;
        causality::message gathered;
        std::vector<int> waiting;
    };

    /// A warp's sums, from its first product until the wait that hands them back.
    struct sums_in_flight {
        std::int64_t group = 0;
        /// 16 rows.
        std::vector<std::uint32_t> bits;
    };

    struct warp {
        engine_queue products;
        bool has_begun = false;
        std::int64_t awaited_groups = 0;
        std::uint32_t last_ticket = 0;
        std::map<std::uint32_t, sums_in_flight> sums;
    };

    struct lane {
        engine_queue box_stores;
        /// It waits at a named barrier.
        bool is_held = false;
        int registers = 0;
    };

    access_log log;
    std::array<named_barrier, 16> barriers;
    std::vector<warp> warps;
    std::vector<lane> lanes;
    int free_registers = 0;

    void reset(int threads);
    /// Throws if an engine still reads the memory of a block that has finished.
    void close() const;
};

} // namespace ingot::sim
