#pragma once

#include <ingot/module.hpp>

namespace ingot::ref {

/// A kernel keeps the sum of a 16-bit product in float32 until it stores it. So where the result is only widened,
/// for the ops that follow in that kernel, this makes the product one of float32, in `m` and its submodules.
void keep_wide_sums(module& m);

} // namespace ingot::ref
