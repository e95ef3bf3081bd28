#pragma once

namespace ingot::sim {

/// What differs between the cards of one chip.
struct card {
    int multiprocessors = 1;
    /// The most blocks in a cluster, if the chip takes as many.
    int cluster_blocks = 16;
};

/// Gives the index of a new device of the simulator, which plays that card. Device 0 plays each chip's nominal one.
int add_device(const card& played);

} // namespace ingot::sim
