#pragma once

#include "targets/sim/block.hpp"
#include "targets/sim/peer_memory.hpp"

#include <deque>
#include <map>

namespace ingot::sim {

/// Runs clusters of one launch, one after another, on the calling thread. A host thread has only one at a time. A
/// kernel without clusters has one block in each.
class cluster {
public:
    cluster(const kernel_code& code, const runtime::launch& work);
    cluster(const cluster&) = delete;
    cluster& operator=(const cluster&) = delete;

    /// A fault of the kernel throws.
    void run(std::int32_t first_block);
    /// The index of the block that ran last.
    std::int32_t current_block() const { return current_block_; }

    causality& order() { return order_; }
    member member_of(const thread& t) const;
    peer_memory& memory_of(int rank) { return memories_[rank]; }
    int size() const { return static_cast<int>(blocks_.size()); }

    // The cluster's barrier. Where a thread may not pass, `wait` reports a deadlock.
    void arrive(const thread& t);
    bool may_pass(const thread& t) const;
    void wait(const thread& t);

private:
    bool advance();

    int threads_per_block_;
    causality order_;
    std::deque<block> blocks_;
    std::deque<peer_memory> memories_;
    std::int32_t current_block_ = 0;

    /// For each thread that has arrived and not yet waited, the round in which it did; otherwise 0.
    std::vector<std::uint32_t> arrived_in_;
    std::uint32_t round_ = 1;
    std::size_t arrivals_ = 0;
    causality::clock announced_;
    causality::shared_clock last_round_;
};

/// The emulations of all that concerns clusters and mbarriers, by name.
std::map<std::string, intrinsic> cluster_intrinsics();
/// Those by which warps of different roles hand over shared memory.
std::map<std::string, intrinsic> arrival_intrinsics();

} // namespace ingot::sim
