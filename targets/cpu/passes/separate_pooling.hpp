#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Pools large windows that overlap along one dimension after another, so that 13 by 13 takes 26 steps and not 169. It
/// runs before decomposition.
struct separate_pooling {
    static std::string name() { return "separate_pooling"; }
    static void apply(module& m);
};

} // namespace ingot::passes
