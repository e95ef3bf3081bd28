#pragma once

#include "targets/codegen/emitter.hpp"
#include "targets/gpu/arch/chip.hpp"

namespace ingot::gpu {

/// The bytes of the widest access that one thread can make.
inline constexpr int widest_access = 16;

inline int bytes_of(element_type type, int count = 1) { return count * static_cast<int>(size_of(type)); }
inline int rounded_up(std::int64_t x, int multiple) {
    return static_cast<int>((x + multiple - 1) / multiple * multiple);
}

/// The thread block for which a generator writes code.
struct block {
    /// Sets the function's number of threads, and binds the two indices.
    block(const chip& target, codegen::emitter& body, int threads, const expr& blocks);

    const chip* target;
    codegen::emitter* body;
    int threads;
    /// The number of this thread in the block, and of this block in the grid.
    expr thread;
    expr number;

    expr lane() const { return thread % target->warp_size; }
    expr warp() const { return thread / target->warp_size; }

    kernel::function& code() const { return body->code(); }
    codegen::index_values& indices() const { return body->indices(); }
    const primitives& hardware() const { return *target->hardware; }
    void barrier() const { hardware().barrier(code()); }
    void sync_warp() const { hardware().sync_warp(code()); }

    /// `i` where it is below `extent`, else the last position. A thread past the edge repeats another's reads this
    /// way, so that they need no mask, and only its stores are left out.
    expr clamp(const expr& i, const expr& extent) const;
    /// Runs `then` in the threads for which the condition holds.
    void when(const expr& condition, const std::function<void()>& then) const;
    /// Computes every output at these positions before any is stored, so that their loads are in flight together.
    void compute_outputs(const std::vector<codegen::position>& positions) const;
};

/// How many neighbouring elements a thread should take, to make full accesses to the kernel's large tensors.
int preferred_lanes(const codegen::fused_kernel& source);
/// The largest power of two, up to `most`, that is known to divide `extent`.
int lanes_dividing(const expr& extent, int most);

} // namespace ingot::gpu
