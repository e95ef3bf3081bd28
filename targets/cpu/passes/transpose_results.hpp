#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Results are row-major. Where the kernel that computes one walks in another order, as that of a convolution does, it
/// would scatter each vector. So it stores in its own order, and a map transposes that in tiles.
struct transpose_results {
    static std::string name() { return "transpose_results"; }
    static void apply(module& m);
};

} // namespace ingot::passes
