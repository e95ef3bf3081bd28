#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Replaces a comparison of positions and sizes by its result, where that is the same everywhere. Exporters build masks
/// of such comparisons, and the causal mask of a single new token hides nothing.
struct decide_conditions {
    static std::string name() { return "decide_conditions"; }
    static void apply(module& m);
};

} // namespace ingot::passes
