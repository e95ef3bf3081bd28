#pragma once

#include "targets/gpu/attention/softmax.hpp"

namespace ingot::gpu {

/// FP8's matrix instructions keep 13 bits of a sum, so the products of late keys would be lost beside those of many
/// early ones. From time to time, each thread therefore adds its accumulators to float32 sums of its own in shared
/// memory, and begins again.
class promoted_sums {
public:
    /// The keys between two such times. Their sum errs by at most 2^-7, a quarter of one operand's rounding.
    static constexpr int keys = 2048;

    /// `memory` has room for the accumulators of `threads`, among which this is `thread`.
    promoted_sums(const block& here, const online_softmax& softmax, const kernel::buffer& memory, int threads,
                  expr thread);

    loop_state state() { return {reference_, has_any_}; }
    /// Takes the accumulators, and gives zeros.
    tile promote(const tile& output);
    /// The accumulators, with all that has been promoted.
    tile total(tile output) const;

private:
    kernel::value place_of(std::size_t vector) const;

    const block* here_;
    const online_softmax* softmax_;
    kernel::buffer memory_;
    int threads_;
    expr thread_;
    kernel::value reference_;
    kernel::value has_any_;
};

} // namespace ingot::gpu
