#pragma once

#include <ingot/expr.hpp>

/// What differs between the cards of one chip. To a launch these are sizes of the call, whose values the device gives.
/// Saved files hold the symbols' names.
namespace ingot::runtime {

/// Every card of a chip that has clusters takes this many blocks in one.
inline constexpr int portable_cluster_blocks = 8;

/// The number of multiprocessors, or of AMD's compute units.
inline expr multiprocessors_symbol() { return expr::symbol("#multiprocessors", {1, 4096}); }

/// The device has room for each of the program's kernels whose clusters have at most this many blocks.
inline expr cluster_blocks_symbol() { return expr::symbol("#cluster_blocks", {portable_cluster_blocks, 4096}); }

} // namespace ingot::runtime
