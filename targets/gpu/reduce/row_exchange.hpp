#pragma once

#include "targets/gpu/reduce/row_schedule.hpp"
#include "targets/gpu/reduce/running_reduction.hpp"

namespace ingot::gpu {

/// Where a thread stands among those that share the rows.
struct row_place {
    int rows_per_block = 1;
    /// Its row within the block, its number among the block's threads for that row, and its block's in the cluster.
    expr row;
    expr part;
    expr rank;
};

/// Merges the states of all threads of a row: by shuffles within a warp, through shared memory within a block, and in
/// a cluster by one warp of each block storing into all the others. Every thread merges the same parts in the same
/// order, and so gets the same bits.
///
/// Exchanges use two sets of slots in turn. A thread can only be one exchange ahead of another, since each needs a
/// part from all, so none overwrites a slot that is still being read.
class row_exchange {
public:
    /// All threads of the block must get here.
    row_exchange(const block& here, const row_vectors& vectors, const row_schedule& schedule, row_place place);

    /// Must run between the constructor and the first `merge`; loads that are issued before it overlap its wait.
    void await_cluster() const;
    /// `number` counts the block's exchanges from 0.
    kernel::values merge(const running_reduction& pass, const kernel::values& state, const expr& number) const;

private:
    /// Room for the states that meet for each row.
    struct slots {
        int shares = 1;
        kernel::buffer memory;
    };

    slots allocate(int shares) const;
    kernel::buffer slot(const slots& in, const expr& number, std::size_t field, const expr& share,
                        const kernel::value& like) const;
    /// Merges the states in the slots, each of which is like `like`.
    kernel::values collect(const running_reduction& pass, const slots& from, const kernel::values& like,
                           const expr& number) const;
    void send_to_cluster(const kernel::values& state, const expr& number, const kernel::buffer& mbarrier) const;

    const block* here_;
    row_place place_;
    /// The threads of a row that shuffles reach lie `step_` apart.
    int step_;
    int in_warp_;
    int fields_;
    int slot_bytes_ = 4;
    slots in_block_;
    slots in_cluster_;
    kernel::buffer mbarriers_;
};

} // namespace ingot::gpu
