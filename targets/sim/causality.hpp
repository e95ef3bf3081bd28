#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace ingot::sim {

/// What each thread of a cluster knows to have happened, as vector clocks. An access is no race if its thread knows of
/// the accesses before it, whatever the order in which the simulator ran the threads.
///
/// A clock has one entry for each thread (the time of its last known access), for each block (its epoch), and for each
/// counter that was added. Threads are numbered across the cluster.
class causality {
public:
    using clock = std::vector<std::uint32_t>;
    using shared_clock = std::shared_ptr<const clock>;

    /// What several threads have passed on, for others to learn.
    struct message {
        clock known;
        /// The lanes of a warp mostly have the same clock, which is then merged only once.
        shared_clock last_merged;
    };

    causality(int blocks, int threads_per_block, int warp_size);
    void reset();

    std::size_t entry_of_block(int rank) const { return known_.size() + static_cast<std::size_t>(rank); }
    std::size_t add_counter() { return entries_++; }
    /// The time of an access that happens now.
    std::uint32_t tick() { return ++now_; }

    std::uint32_t knows(int thread, std::size_t entry) const;
    void tell(int thread, message& to) const;
    void learn(int thread, const shared_clock& news);
    static void raise(clock& known, std::size_t entry, std::uint32_t to);

    /// All lanes of the warp that begins with this thread have met.
    void sync_warp(int first_thread);
    /// All threads of a block have met, and so begun this epoch.
    void meet_in_block(int rank, std::uint32_t epoch);

private:
    int warp_start(int thread) const { return thread - (thread % threads_per_block_ % warp_size_); }
    shared_clock join(const shared_clock& a, const shared_clock& b);
    void pool(int first_thread, int count);

    int threads_per_block_;
    int warp_size_;
    std::size_t entries_ = 0;
    std::uint32_t now_ = 0;
    /// What each thread has learnt. What it knows of itself, its warp and its block is left out, so that threads can
    /// share a clock.
    std::vector<shared_clock> known_;
    /// By the first thread of each warp.
    std::vector<std::uint32_t> warp_met_at_;
    std::vector<std::uint32_t> epochs_;
    struct {
        shared_clock a;
        shared_clock b;
        shared_clock result;
    } last_join_;
};

} // namespace ingot::sim
