#pragma once

#include "targets/kernel/math_support.hpp"

/// Questions about the lanes of a vector of bools, on a processor.
namespace ingot::codegen {

using kernel::any_lane;
/// As an int64.
kernel::value count_lanes(const kernel::value& mask);
/// The lanes of `x` for which the mask is true, and after those any numbers.
kernel::value compress(const kernel::value& x, const kernel::value& mask);
/// The int64 numbers of the lanes that are true, and after those any numbers.
kernel::value true_lanes(const kernel::value& mask);

} // namespace ingot::codegen
