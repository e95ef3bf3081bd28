#pragma once

#include <ingot/kernel.hpp>

/// The tensor memory accelerator: an engine that copies boxes of tensors between global and shared memory. One thread
/// starts a copy, and any may later wait for it.
namespace ingot::gpu {

/// `descriptor` is from `emitter::add_tensor_map`. A corner has an int32 for each of its dimensions, of which the first
/// is a multiple of 16 bytes. In shared memory a box is one panel of `shared_layout::for_tma`, and starts at a multiple
/// of 8 lines' bytes.
class tma_primitives {
public:
    virtual ~tma_primitives() = default;

    virtual void prefetch(const kernel::buffer& descriptor) const = 0;
    /// Starts a copy that counts all of the box's bytes at the mbarrier. What is outside the tensor arrives as zeros.
    /// With `blocks` above 1, it goes to the same place and mbarrier in each of that many first blocks of the cluster.
    virtual void load(const kernel::buffer& to, const kernel::buffer& descriptor, const kernel::values& corner,
                      const kernel::buffer& mbarrier, int blocks) const = 0;
    /// Starts the way back, which leaves out what is outside the tensor.
    virtual void store(const kernel::buffer& descriptor, const kernel::values& corner,
                       const kernel::buffer& from) const = 0;
    virtual void commit_stores(kernel::function& f) const = 0;
    /// Waits until at most `pending` of this thread's newest groups of stores still read shared memory. A block waits
    /// for all before it finishes.
    virtual void wait_stores(kernel::function& f, int pending) const = 0;

    /// What threads write to shared memory, by stores or `copy_async`, reaches a TMA store or a wgmma only through
    /// this: in each writer before they meet, or in each reader afterwards.
    virtual void fence_async_proxy(kernel::function& f) const = 0;
    /// By a warp. The inverse of `primitives::load_matrices`, for 2, 4 or 8 elements of 16 bits.
    virtual void store_matrices(const kernel::buffer& row, const kernel::value& x, bool transposed) const = 0;
};

} // namespace ingot::gpu
