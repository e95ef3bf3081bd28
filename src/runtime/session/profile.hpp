#pragma once

#include "src/runtime/program/call_plan.hpp"

namespace ingot::runtime {

/// The median seconds of each of the program's `count` launches, or 0 where the plan skips one.
/// The inputs are in place at these addresses.
std::vector<double> time_launches(device& where, const call_plan& plan, const address_table& addresses,
                                  std::size_t count, std::size_t iterations);

} // namespace ingot::runtime
