#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// In `log(sum(exp(x - max(x))))` the largest term is 1, so the sum rounds the others away where they are small, and a
/// confident log-softmax or cross-entropy comes out as 0. This also sums the others alone, and corrects the logarithm.
/// It leaves values that come from floats of 16 bits, whose own rounding is coarser than what the sum loses.
struct refine_log_sums {
    static std::string name() { return "refine_log_sums"; }
    static void apply(module& m);
};

} // namespace ingot::passes
