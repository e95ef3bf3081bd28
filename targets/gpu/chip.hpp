#pragma once

#include "targets/kernel/kernel.hpp"

namespace ingot::gpu {

/// A position in a matrix, or a step between two.
struct cell {
    int row = 0;
    int column = 0;
};

/// Which element of a small matrix each register of each lane of a warp holds.
///
/// Every bit of the lane's number and of the element's number adds a step: the position is the sum of the steps of
/// the bits that are set. For the 16x8 accumulator of `mma.sync`, lane 4g + t holds (g, 2t), (g, 2t + 1), (g + 8, 2t)
/// and (g + 8, 2t + 1), so the lane steps are (0,2) (0,4) (1,0) (2,0) (4,0) and the element steps (0,1) (8,0).
/// A step of (0,0) repeats the data.
struct fragment_layout {
    std::vector<cell> lane_steps;
    std::vector<cell> element_steps;

    int elements() const { return 1 << element_steps.size(); }
};

/// A warp's `c[m, n] += sum over k of a[m, k] * b[n, k]`, with float32 accumulators.
struct matrix_instruction {
    element_type operand = half_type;
    int m = 0;
    int n = 0;
    int k = 0;
    /// Rows are m and columns k.
    fragment_layout a;
    /// Rows are n and columns k.
    fragment_layout b;
    /// Rows are m and columns n.
    fragment_layout c;
};

/// The hardware's own operations. Each vendor lowers them in its own way.
class primitives {
public:
    virtual ~primitives() = default;

    /// int32. Grids and blocks have one dimension.
    virtual kernel::value thread_index(kernel::function& f) const = 0;
    virtual kernel::value block_index(kernel::function& f) const = 0;

    /// Waits for all threads of the block, and orders their accesses to shared memory.
    virtual void barrier(kernel::function& f) const = 0;
    /// The int32 scalar `x` of the lane whose number is this lane's xor `mask`. The whole warp must call it.
    virtual kernel::value shuffle_xor(const kernel::value& x, int mask) const = 0;

    /// Only where `chip::async_copy`. Starts a copy of 4, 8 or 16 aligned bytes from global to shared memory. Where the
    /// scalar bool `valid` is defined and false, nothing is read and zeros arrive.
    virtual void copy_async(const kernel::buffer& to, const kernel::buffer& from, int bytes,
                            const kernel::value& valid) const = 0;
    /// Only up to `chip::warp_copy_bytes`. The whole warp starts copies of 4 or 16 aligned bytes a lane, which land one
    /// after another from the first lane's int32 `offset` on; `to` is the same in all lanes. A lane whose `active` is
    /// defined and false leaves its place as it is. A barrier must lie between this and any earlier use of that place.
    virtual void copy_for_warp(const kernel::buffer& to, const kernel::value& offset, const kernel::buffer& from,
                               int bytes, const kernel::value& active) const;
    // Where the chip has either kind of copy.
    /// Closes the group of this thread's copies since the last commit.
    virtual void commit_copies(kernel::function& f) const = 0;
    /// Waits until at most `pending` of this thread's newest groups are in flight.
    virtual void wait_copies(kernel::function& f, int pending) const = 0;

    /// Only where `chip::matrix_loads`. Loads `count` (1, 2 or 4) 8x8 matrices of 16-bit elements from shared memory;
    /// lane 8i + r gives the address of row r of matrix i. Lane 4g + t gets elements (g, 2t) and (g, 2t + 1) of each,
    /// or with `transposed` (2t, g) and (2t + 1, g), as a vector of `2 * count` elements of the buffer's type.
    virtual kernel::value load_matrices(const kernel::buffer& row, int count, bool transposed) const = 0;

    /// Operands and result are vectors in the instruction's layouts. The whole warp must call it.
    virtual kernel::value multiply_accumulate(const matrix_instruction& instruction, const kernel::value& a,
                                              const kernel::value& b, const kernel::value& c) const = 0;

    // Only where `chip::cluster_blocks` is above 1; elsewhere these are errors.
    //
    // An mbarrier is an int64 in shared memory. Its phases count from 0, and one ends when it has had its arrivals and
    // all the bytes that they expect. A block must not finish while stores to it are in flight.
    /// By one thread.
    virtual void init_mbarrier(const kernel::buffer& mbarrier, int arrivals) const;
    /// The mbarriers that this thread has initialised serve the whole cluster, this block included, from the next
    /// `cluster_wait` on.
    virtual void publish_mbarriers(kernel::function& f) const;
    /// All threads call these two in alternation. The wait ends when all threads of the cluster have arrived. It
    /// orders no accesses to memory.
    virtual void cluster_arrive(kernel::function& f) const;
    virtual void cluster_wait(kernel::function& f) const;
    /// One arrival, which makes the phase wait for this many more bytes. They may have come already.
    virtual void expect_bytes(const kernel::buffer& mbarrier, int bytes) const;
    /// Waits for the end of the phase whose number has this int32 parity. This thread may then read what was stored.
    virtual void wait_mbarrier(const kernel::buffer& mbarrier, const kernel::value& parity) const;
    /// Starts a store of 4 or 8 aligned bytes to the block of int32 rank `peer`, which may be this one, and counts them
    /// at an mbarrier there. Both addresses are this block's, and stand for the same places in the peer.
    virtual void store_to_peer(const kernel::buffer& to, const kernel::value& x, const kernel::buffer& mbarrier,
                               const kernel::value& peer) const;
};

/// Throws the error for a kernel that uses what its chip does not have.
[[noreturn]] void lacks(const kernel::function& f, const char* what);

class group_primitives;

/// All that the generators know of a GPU.
struct chip {
    std::string name;
    kernel::machine machine;
    int warp_size = 32;
    /// Of a typical card, for what is chosen at compile time. See card.hpp for the card that a call runs on.
    int nominal_multiprocessors = 1;
    /// The most that one block may have.
    int shared_bytes = 0;
    /// The most 32-bit registers that one thread may have.
    int registers = 255;
    /// The most blocks in a cluster, on the cards that take most.
    int cluster_blocks = 1;
    /// Each thread can copy asynchronously to any place in shared memory.
    bool async_copy = false;
    /// The most bytes that a lane moves in `copy_for_warp`: 0, 4 or 16.
    int warp_copy_bytes = 0;
    bool matrix_loads = false;
    /// The best one for each type of operand.
    std::vector<matrix_instruction> matrix_instructions;
    std::shared_ptr<const primitives> hardware;
    /// Null unless the chip has warp groups and bulk copies; see warp_groups.hpp.
    std::shared_ptr<const group_primitives> groups;
};

} // namespace ingot::gpu
