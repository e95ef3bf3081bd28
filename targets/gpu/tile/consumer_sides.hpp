#pragma once

#include "targets/gpu/block.hpp"

namespace ingot::gpu {

/// The consumers of a ring as one side, or as two that play ping-pong: they take tiles in turn, so that one multiplies
/// while the other is in its epilogue.
class consumer_sides {
public:
    /// Each side has so many warps.
    consumer_sides(const block& here, int sides, int warps);

    /// By one thread, before the others begin.
    void initialize() const;
    /// `warp` counts those of all consumers.
    expr side_of(const expr& warp) const { return warp / warps_; }
    /// Comes before a side's tile number `round`. A side that began too early would take an earlier phase of a stage's
    /// mbarrier for its own.
    void await_turn(const expr& side, const expr& round) const;
    /// Says that this side has begun all products of its tile.
    void pass_turn(const expr& side) const;

private:
    const block* here_;
    int sides_;
    int warps_;
    /// An mbarrier for each side.
    kernel::buffer turns_;
};

} // namespace ingot::gpu
