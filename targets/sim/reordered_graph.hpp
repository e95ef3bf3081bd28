#pragma once

#include "src/runtime/device/device.hpp"

namespace ingot::sim {

/// A graph that always runs the latest node that its edges allow, so that a missing edge gives wrong results.
std::unique_ptr<runtime::graph> record_reordered(runtime::device& where, std::span<const runtime::launch> nodes,
                                                 std::span<const runtime::node_edges> edges);

} // namespace ingot::sim
