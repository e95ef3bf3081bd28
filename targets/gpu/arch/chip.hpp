#pragma once

#include "targets/gpu/arch/multiprocessor.hpp"
#include "targets/gpu/tile/layout.hpp"
#include <ingot/kernel.hpp>

#include <optional>

namespace ingot::gpu {

/// A warp's `c[m, n] += sum over k of a[m, k] * b[n, k]`, with accumulators of the operands' compute type.
struct matrix_instruction {
    element_type operand = half_type;
    int m = 0;
    int n = 0;
    int k = 0;
    /// Rows are m and columns k.
    layout a;
    /// Rows are n and columns k.
    layout b;
    /// Rows are m and columns n.
    layout c;
    /// A multiprocessor's multiply-adds in a cycle.
    double rate = 0;
    /// It drops the lowest 13 bits of its float32 operands.
    bool is_tf32 = false;
    /// It stands for three of those, on the parts of the operands. See `tile/split_mma.hpp`.
    bool is_split = false;
};

/// As a scheduling hint tells them apart.
enum class instruction_kind : std::uint8_t { matrix, load, shared_read };

/// The hardware's own operations. Each vendor lowers them in its own way.
class primitives {
public:
    virtual ~primitives() = default;

    /// int32. Grids and blocks have one dimension.
    virtual kernel::value thread_index(kernel::function& f) const = 0;
    virtual kernel::value block_index(kernel::function& f) const = 0;

    /// Waits for all threads of the block, and orders their accesses to shared memory.
    virtual void barrier(kernel::function& f) const = 0;
    /// The same for the lanes of a warp.
    virtual void sync_warp(kernel::function& f) const = 0;
    /// The first lane's int32, which the compiler then knows to be the same in the whole warp.
    virtual kernel::value uniform(const kernel::value& x) const = 0;
    /// True if the scalar bool is so in any lane. The whole warp must call it.
    virtual kernel::value any_lane(const kernel::value& x) const = 0;
    /// That bool of each lane as one bit, in an unsigned integer with as many bits as a warp has lanes.
    virtual kernel::value ballot(const kernel::value& x) const = 0;
    /// The int32 scalar `x` of the lane whose number is this lane's xor `mask`. The whole warp must call it.
    virtual kernel::value shuffle_xor(const kernel::value& x, int mask) const = 0;

    /// A hint: the compiler is to move no instruction across this place.
    virtual void keep_order(kernel::function& /*f*/) const {}
    /// A hint for the code since the last `keep_order`: each call names the `count` instructions that are to go next.
    virtual void schedule_next(kernel::function& /*f*/, instruction_kind /*kind*/, int /*count*/) const {}

    /// Only where `chip::buffer_loads`. Loads 4, 8 or 16 aligned bytes at `own + common`, within 2 GiB of `from`. Both
    /// are int32 and not negative; `from` and `common` are the same in all lanes. Where the scalar bool `valid` is
    /// defined and false, it reads nothing and gives zeros, with no branch.
    virtual kernel::value load_from_buffer(const kernel::buffer& from, const kernel::value& own,
                                           const kernel::value& common, int lanes, const kernel::value& valid) const;

    /// Only where `chip::async_copy`. Starts a copy of 4, 8 or 16 aligned bytes from global to shared memory. Where the
    /// scalar bool `valid` is defined and false, nothing is read and zeros arrive.
    virtual void copy_async(const kernel::buffer& to, const kernel::buffer& from, int bytes,
                            const kernel::value& valid) const = 0;
    /// Only up to `chip::lds_load_bytes`. The whole warp starts copies of 4 or 16 aligned bytes a lane, which land one
    /// after another from `to` on, which is the same in all lanes. The rest is as for `load_from_buffer`. A barrier
    /// must lie between this and any earlier use of that place.
    virtual void load_to_lds(const kernel::buffer& to, const kernel::buffer& from, const kernel::value& own,
                             const kernel::value& common, int bytes, const kernel::value& valid) const;
    // Where the chip has either kind of copy.
    /// Closes the group of this thread's copies since the last commit.
    virtual void commit_copies(kernel::function& f) const = 0;
    /// Waits until at most `pending` of this thread's newest groups are in flight.
    virtual void wait_copies(kernel::function& f, int pending) const = 0;

    // Only where `chip::bare_barriers`.
    /// Waits for this wave's accesses to shared memory, and with a count, for all of its loads to LDS but that many of
    /// the newest. The count is at most `most_pending_loads`.
    virtual void wait_for_lds(kernel::function& f, std::optional<int> pending_loads) const;
    /// All waves meet, and wait for nothing else. In a kernel that sets priorities, they may be at different barriers.
    virtual void bare_barrier(kernel::function& f) const;
    /// Of two waves of a SIMD that are ready, the one with the higher priority, from 0 to 3, issues first.
    virtual void set_priority(kernel::function& f, int priority) const;
    /// Tells the check of the machine code at how many barriers a load to LDS may still be in flight.
    virtual void declare_ring(kernel::function& f, int barriers) const;
    static constexpr int most_pending_loads = 62;

    /// Only where `chip::matrix_loads`. Loads `count` (1, 2 or 4) 8x8 matrices of 16-bit elements from shared memory;
    /// lane 8i + r gives the address of row r of matrix i. Lane 4g + t gets elements (g, 2t) and (g, 2t + 1) of each,
    /// or with `transposed` (2t, g) and (2t + 1, g), as a vector of `2 * count` elements of the buffer's type.
    virtual kernel::value load_matrices(const kernel::buffer& row, int count, bool transposed) const = 0;

    /// Only where `chip::transposing_reads`. Each lane names 4 aligned elements of 16 bits in shared memory. Within
    /// each 16 lanes, lane 4g + t gets element t of the lanes g, 4 + g, 8 + g and 12 + g. The whole warp must call it.
    virtual kernel::value load_transposed(const kernel::buffer& piece) const;

    /// Only for `chip::dot_types`. `c` plus the products of the elements of `a` and `b`, which have 4 bytes each.
    virtual kernel::value dot(const kernel::value& a, const kernel::value& b, const kernel::value& c) const = 0;

    /// Operands and result are vectors in the instruction's layouts. The whole warp must call it.
    virtual kernel::value multiply_accumulate(const matrix_instruction& instruction, const kernel::value& a,
                                              const kernel::value& b, const kernel::value& c) const = 0;

    // Only on a chip with clusters or TMA; elsewhere these are errors.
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
    /// One arrival, which orders this thread's earlier accesses to shared memory before the end of the phase.
    virtual void arrive(const kernel::buffer& mbarrier) const;
    /// The same at that mbarrier in the block of int32 rank `peer`, which must wait for the phase before it finishes.
    virtual void arrive_at_peer(const kernel::buffer& mbarrier, const kernel::value& peer) const;
    /// One arrival, as soon as all of this thread's `copy_async` so far have landed.
    virtual void arrive_after_copies(const kernel::buffer& mbarrier) const;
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

class tma_primitives;
class wgmma_primitives;

/// All that the generators know of a GPU.
struct chip {
    std::string name;
    kernel::machine machine;
    int warp_size = 32;
    /// Of a typical card, for what is chosen at compile time. See card.hpp for the card that a call runs on.
    int nominal_multiprocessors = 1;
    multiprocessor each;
    /// Those with an L2 cache of their own. Neighbouring blocks go to them in turn.
    int chiplets = 1;
    /// The most that one block may have.
    int shared_bytes = 0;
    /// The most 32-bit registers that one thread may have.
    int registers = 255;
    /// The warps that each SIMD needs, where only other warps hide a wait for shared memory or a barrier. It is 0 where
    /// the vendor's assembler schedules the instructions, and tilings are fitted to that.
    int wanted_warps = 0;
    /// The most blocks in a cluster, on the cards that take most.
    int cluster_blocks = 1;
    /// Each thread can copy asynchronously to any place in shared memory.
    bool async_copy = false;
    /// The most bytes that a lane moves in `load_to_lds`: 0, 4 or 16.
    int lds_load_bytes = 0;
    /// A wave's loads can stay in flight at a barrier, and the waves of a block go to the SIMDs in turn.
    bool bare_barriers = false;
    bool buffer_loads = false;
    bool matrix_loads = false;
    bool transposing_reads = false;
    /// The first for a type of operand is the usual one. Any other has a larger tile, and the same rate.
    std::vector<matrix_instruction> matrix_instructions;
    /// Three products of TF32 take much less time than one by multiply-adds.
    bool has_fast_tf32 = false;
    /// Set on such a chip, unless TF32 itself is asked for.
    std::optional<matrix_instruction> split_instruction;
    std::vector<element_type> dot_types;
    std::shared_ptr<const primitives> hardware;
    /// Each is null on a chip that lacks it.
    std::shared_ptr<const tma_primitives> tma;
    std::shared_ptr<const wgmma_primitives> wgmma;
};

} // namespace ingot::gpu
