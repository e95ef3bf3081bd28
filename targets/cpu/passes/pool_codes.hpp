#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Takes the maximum of each window among the 8-bit codes, and dequantises only that. It runs before decomposition.
struct pool_codes {
    static std::string name() { return "pool_codes"; }
    static void apply(module& m);
};

} // namespace ingot::passes
