#pragma once

#include "src/runtime/program/call_plan.hpp"

namespace ingot::runtime {

/// Lays launches out as a few chains side by side, if that is expected to pay at these sizes. Otherwise it gives
/// nothing. The edges are right for all sizes and addresses at which the stretch has the same signature.
std::vector<node_edges> plan_branches(const host_program& program, const stretch& work, const symbol_values& sizes);

} // namespace ingot::runtime
