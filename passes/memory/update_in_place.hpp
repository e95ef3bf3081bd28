#pragma once

#include "passes/memory/ties.hpp"

namespace ingot::passes {

/// Has scatters and slice assignments write only their updates, where nothing needs the old value afterwards: into
/// tied inputs, the inputs of stages, and values at their last use. It runs before they decompose.
struct update_in_place {
    tie_globs tie;
    /// True for a target that needs a thread for each update. Those then get sorted, to find the equal ones.
    bool sorts = false;

    static std::string name() { return "update_in_place"; }
    static pass_traits traits() { return {.sees_control_flow = true}; }
    void apply(module& m) const;
};

} // namespace ingot::passes
