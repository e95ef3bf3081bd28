#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Makes batched products over tiles of the `grouped_dot`s and `ragged_dot`s that have rows enough. Those with the same
/// choices share one routing, and what lies between two of them stays in the tiles' order, where it is an epilogue.
struct route_experts {
    /// The target's products leave out the tiles that no choice fills, and take high tiles best.
    bool skips_tiles = false;

    static std::string name() { return "route_experts"; }
    void apply(module& m) const;
};

} // namespace ingot::passes
