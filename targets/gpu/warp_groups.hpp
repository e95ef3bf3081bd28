#pragma once

#include "targets/gpu/chip.hpp"

/// What Hopper adds: four neighbouring warps that multiply as a group, straight from shared memory, and an engine that
/// copies boxes of tensors. Both work beside the threads, which start their work and later wait for it.
namespace ingot::gpu {

/// A group begins at a thread whose number is a multiple of this.
inline constexpr int group_threads = 128;
/// The rows of a group's product, and the bytes of its depth.
inline constexpr int group_rows = 64;
inline constexpr int group_depth_bytes = 32;
inline constexpr int swizzle_alignment = 1024;

/// How a tile lies in shared memory for bulk copies and group products.
///
/// The direction in which it is contiguous is cut into panels of `line_bytes`, which follow each other. A panel is one
/// box of a bulk copy. In a line, the number of each 16 bytes is xor-ed with that of the 128 bytes that they lie in,
/// so that a column of eight lines covers all banks.
struct swizzled_layout {
    element_type type = half_type;
    /// In a panel; a multiple of 8.
    int lines = 0;
    /// 32, 64 or 128.
    int line_bytes = 128;

    int line_elements() const { return line_bytes / static_cast<int>(size_of(type)); }
    int panel_elements() const { return lines * line_elements(); }
    /// Where the element `along` of a line is, in elements from a start that is a multiple of 8 lines' bytes. The 16
    /// aligned bytes around it stay together.
    kernel::value offset(const kernel::value& line, const kernel::value& along) const;
};

/// An operand of a group's product in shared memory, as rows (m for the left one, n for the right) by depth.
struct group_operand {
    /// The start of a line whose number is a multiple of 8.
    kernel::buffer start;
    swizzled_layout layout;
    /// True if lines run along the depth. Otherwise they run along the rows, which only half and bf16 can.
    bool depth_major = true;
    /// Where the product begins, from `start` on. A row is a multiple of 8, or of a line if lines run along the rows.
    int row = 0;
    int depth = 0;
};

/// What a group's product adds up in: int32 for 8-bit integers, otherwise float32.
element_type group_sum_type(element_type operand);
/// True for half, bf16, float32 (taken as TF32, by dropping bits), int8, uint8 and the two OCP FP8 types.
bool has_group_product(element_type operand);

/// Sums are scalars, `n / 2` in each thread, for an `n` that is a multiple of 8 up to 256 (of 16 for integers). Sum
/// `4j + 2h + i` of lane `4g + t` of the group's warp `w` is at row `16w + 8h + g` and column `8j + 2t + i`.
///
/// A product goes `begin_products`, `multiply`..., `commit_products`, `wait_products`. From `multiply` until a wait
/// that covers it and is given its sums, those may only go into another `multiply` or `begin_products`.
class group_primitives {
public:
    virtual ~group_primitives() = default;

    /// The first lane's int32, which the compiler then knows to be the same in the whole warp.
    virtual kernel::value uniform(const kernel::value& x) const = 0;
    /// All threads of a group give up registers, or wait for more, until each has `count`: a multiple of 8 from 24 to
    /// 256. Threads start with equal shares of 65,536. Each role must be one side of a single branch.
    virtual void release_registers(kernel::function& f, int count) const = 0;
    virtual void claim_registers(kernel::function& f, int count) const = 0;

    // All of these order the accesses to shared memory of the threads that meet.
    virtual void meet_in_warp(kernel::function& f) const = 0;
    /// Waits at one of the barriers 1 to 15 (an int32) until `threads`, in whole warps, have met or passed there.
    virtual void meet_at(const kernel::value& barrier, int threads) const = 0;
    virtual void pass_at(const kernel::value& barrier, int threads) const = 0;
    /// One arrival at an mbarrier of this block, or at the same one in the block of int32 rank `peer`. That block must
    /// not finish before it has waited for the phase.
    virtual void arrive(const kernel::buffer& mbarrier) const = 0;
    virtual void arrive_at_peer(const kernel::buffer& mbarrier, const kernel::value& peer) const = 0;
    /// One arrival, as soon as all of this thread's `copy_async` so far have landed.
    virtual void arrive_after_copies(const kernel::buffer& mbarrier) const = 0;
    /// What threads write to shared memory, by stores or `copy_async`, reaches a product or a bulk store only through
    /// this: in each writer before they meet, or in each reader afterwards.
    virtual void fence_for_engines(kernel::function& f) const = 0;

    /// The inverse of `primitives::load_matrices`, for 2, 4 or 8 elements of 16 bits.
    virtual void store_matrices(const kernel::buffer& row, const kernel::value& x, bool transposed) const = 0;

    // By one thread. `map` is from `emitter::add_tensor_map`, and a corner has an int32 for each of its dimensions, of
    // which the first is a multiple of 16 bytes. A box is a panel, and starts at a multiple of 8 lines' bytes.
    virtual void prefetch_map(const kernel::buffer& map) const = 0;
    /// Starts a copy that counts all of the box's bytes at the mbarrier. What is outside the tensor arrives as zeros.
    /// With `blocks` above 1, it goes to the same place and mbarrier in each of that many first blocks of the cluster.
    virtual void load_box(const kernel::buffer& to, const kernel::buffer& map, const kernel::values& corner,
                          const kernel::buffer& mbarrier, int blocks) const = 0;
    /// Starts the way back, which leaves out what is outside the tensor.
    virtual void store_box(const kernel::buffer& map, const kernel::values& corner,
                           const kernel::buffer& from) const = 0;
    virtual void commit_box_stores(kernel::function& f) const = 0;
    /// Waits until at most `pending` of this thread's newest groups of stores still read shared memory. A block waits
    /// for all before it finishes.
    virtual void wait_box_stores(kernel::function& f, int pending) const = 0;

    // By all threads of a group.
    /// Comes before the first product, and after any other code has touched sums or a left operand in registers.
    virtual kernel::values begin_products(kernel::function& f, const kernel::values& sums) const = 0;
    /// Starts `sums[m, n] += left[m, k] * right[n, k]`; where the bool `adds` is false, `=`.
    virtual kernel::values multiply(const group_operand& left, const group_operand& right, const kernel::values& sums,
                                    const kernel::value& adds) const = 0;
    /// `left` is 16 bytes in the layout of `mma.sync`: for 16-bit types, that of eight neighbouring sums. It must have
    /// come through `begin_products`, as int32 words, or else may be computed too late for that fence.
    virtual kernel::values multiply(const kernel::value& left, const group_operand& right, const kernel::values& sums,
                                    const kernel::value& adds) const = 0;
    virtual void commit_products(kernel::function& f) const = 0;
    /// Waits until at most `pending` of the newest committed sets are in flight; this warp has then read the others'
    /// operands. Gives `sums`, which may be none, ready for use.
    virtual kernel::values wait_products(kernel::function& f, int pending, const kernel::values& sums) const = 0;
};

} // namespace ingot::gpu
