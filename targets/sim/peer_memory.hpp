#pragma once

#include "targets/sim/causality.hpp"
#include "targets/sim/shared_memory.hpp"

#include <map>

namespace ingot::sim {

/// A thread of a cluster.
struct member {
    int rank = 0;
    /// In its block.
    int index = 0;
    /// In the cluster.
    int number = 0;
};

/// One block's shared memory as its cluster reaches it: its mbarriers, and the words that peers have stored to.
///
/// A store's bytes land at once, but no thread may touch them before it knows that their phase has ended. So a kernel
/// cannot tell this from a store that lands as late as it may. A use that is at fault throws.
class peer_memory {
public:
    peer_memory(shared_memory& memory, causality& order, int rank, int threads);
    peer_memory(const peer_memory&) = delete;
    peer_memory& operator=(const peer_memory&) = delete;
    void reset();

    void initialize(const member& who, std::uint64_t address, std::int32_t arrivals);
    void publish(const member& who);
    /// Adds the mbarriers that this thread has published.
    void announce(const member& who, causality::clock& to) const;

    void arrive(const member& who, std::uint64_t address, std::int32_t expected_bytes);
    void store(const member& who, const memory_access& what, const char* data, std::uint64_t mbarrier_address);
    /// An arrival from any block of the cluster.
    void arrive_from_afar(const member& who, std::uint64_t address);
    /// Counts a bulk copy, and gives the place for its bytes.
    char* receive_box(const member& who, const memory_access& what, std::uint64_t mbarrier_address);
    /// False while the phase of this parity is under way; `wait` then reports a deadlock.
    bool may_pass(std::uint64_t address, std::uint32_t parity) const;
    void wait(const member& who, std::uint64_t address, std::uint32_t parity);

    /// The block has finished.
    void close();

private:
    struct mbarrier {
        std::uint64_t address = 0;
        /// In a clock, it is 1 for the initialisation plus 1 for each phase that has ended.
        std::size_t counter = 0;
        int initializer = 0;
        bool is_published = false;
        std::int32_t arrivals = 0;

        std::uint32_t phase = 0;
        std::int32_t missing_arrivals = 0;
        std::int32_t missing_bytes = 0;
        causality::message gathered;
        causality::shared_clock last_phase;
        /// How many phases some thread has seen end.
        std::uint32_t awaited_phases = 0;
        /// How many it must have seen before it finishes, since bulk copies or other blocks count in them.
        std::uint32_t needed_phases = 0;
    };

    struct read {
        int thread;
        std::uint32_t time;
        std::uint32_t epoch;
    };

    /// Four bytes that a peer wrote last.
    struct slot {
        member sender;
        const mbarrier* counted_at = nullptr;
        std::uint32_t phase = 0;
        std::vector<read> reads;
    };
    static constexpr std::uint32_t slot_bytes = 4;

    mbarrier& known_mbarrier(const member& who, std::uint64_t address);
    void count(const member& who, mbarrier& at, std::int32_t arrivals, std::int32_t bytes);
    bool has_landed(int thread, const slot& stored) const;
    void check_overwrite(const member& who, const memory_access& word, std::uint32_t touched_in) const;
    void check_own_access(const memory_access& what);

    shared_memory& memory_;
    causality& order_;
    int rank_;
    int first_thread_;
    std::map<std::uint64_t, mbarrier> mbarriers_;
    std::map<std::uint64_t, slot> slots_;
    bool is_closed_ = false;
};

} // namespace ingot::sim
