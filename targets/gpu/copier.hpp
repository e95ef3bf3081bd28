#pragma once

#include "targets/gpu/chip.hpp"

namespace ingot::gpu {

/// Where a copy begins in a buffer of `size` elements. Both numbers have one integer type, and neither is negative.
struct copy_end {
    kernel::buffer data;
    kernel::value offset;
    kernel::value size;
};

/// Copies between global and shared memory, with the same result on every chip.
///
/// A copy to shared memory is asynchronous where the chip can do that. Otherwise it is loaded into registers at once,
/// and stored when its group is committed, which therefore happens in the loop or branch that began the copy.
///
/// A thread moves pieces of `lanes` elements: 16 bytes or a smaller power of two, aligned to their size at both ends.
/// A barrier lies between a copy and any earlier use of its destination.
class copier {
public:
    copier(const chip& target, kernel::function& f) : target_(&target), code_(&f) {}

    /// True if pieces of this size go by `primitives::copy_for_warp`.
    static bool goes_by_warp(const chip& target, int bytes);

    /// All threads of the block start a copy of `length` elements to shared memory. It ends early at the end of `to`.
    /// What lies past the end of `from` is not read, and arrives as zeros.
    void load(const copy_end& to, const copy_end& from, int length, int lanes);
    /// The way back, with the same bounds. It needs no wait: a thread does not stall on a store to global memory.
    void store(const copy_end& to, const copy_end& from, int length, int lanes) const;

    /// True if pieces of this size do not pass through registers.
    bool is_asynchronous(int bytes) const;
    /// Starts one such piece, or a piece of zeros where `valid` is defined and false. If it goes by warp, all lanes
    /// call this, and their offsets follow each other.
    void start_piece(const kernel::buffer& to, const kernel::value& offset, const kernel::buffer& from, int lanes,
                     const kernel::value& valid) const;
    /// Adds a store from registers to the open group.
    void defer(std::function<void()> store) { deferred_.push_back(std::move(store)); }

    /// Closes the group of this thread's copies since the last commit.
    void commit();
    /// Waits until at most `pending` of this thread's newest groups are in flight. Others see them after a barrier.
    void wait(int pending) const;

private:
    /// It closes a group before a turn's work, and stores what is in registers after it.
    friend class pipeline;

    struct piece;
    std::vector<piece> pieces_of(const copy_end& to, const copy_end& from, int length, int lanes) const;
    void close_group() const;
    void store_deferred();

    const chip* target_;
    kernel::function* code_;
    std::vector<std::function<void()>> deferred_;
};

} // namespace ingot::gpu
