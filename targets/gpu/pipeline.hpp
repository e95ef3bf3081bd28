#pragma once

#include "targets/fused/index_values.hpp"
#include "targets/gpu/copier.hpp"

namespace ingot::gpu {

/// A loop over steps whose data passes through a ring of stages in shared memory. While one stage is used, the copies
/// to all the others are in flight. All threads of the block take part, and meet at one barrier in each turn.
class pipeline {
public:
    /// Starts the copies of a step into a stage. It is also called for `stages - 1` steps past the last one.
    using fetcher = std::function<void(copier& copies, const expr& step, const expr& stage)>;
    /// Uses a step's stage, and gives what the loop carries on.
    using consumer = std::function<kernel::values(const expr& step, const expr& stage, const kernel::values& carried)>;

    /// Fetches the first steps. Afterwards step 0 can be read, in stage 0. `meanwhile` runs while they are on their
    /// way, and what it stores to shared memory can be read then too; it must start no asynchronous copy.
    pipeline(const chip& target, kernel::function& f, fused::index_values& indices, int stages, fetcher fetch,
             const std::function<void()>& meanwhile = {});

    /// Afterwards no copy is in flight and no thread reads the ring, so its memory is free.
    kernel::values run(const expr& steps, kernel::values carried, const consumer& consume);

    // For a consumer that overlaps two turns.
    /// Ends this turn's reading before the consumer returns, and gives the next step's stage, which can be read now.
    expr advance();
    /// True if `advance` has to wait for the loads that this turn began, so that all other work had better come first.
    bool waits_on_this_turn() const { return !copies_.deferred_.empty() || copies_.target_->warp_copy_bytes != 0; }

private:
    void await(int in_flight) const;

    copier copies_;
    fused::index_values* indices_;
    int stages_;
    fetcher fetch_;
    /// Defined from the start of a turn until `advance`.
    kernel::value following_;
};

} // namespace ingot::gpu
