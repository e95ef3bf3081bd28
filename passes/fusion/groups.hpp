#pragma once

#include "passes/passes.hpp"

namespace ingot::passes {

/// Replaces each `group` by its body, and so leaves its ops to ordinary fusion.
struct open_groups {
    static std::string name() { return "open_groups"; }
    static void apply(module& m);
};

/// Replaces each `group` by one kernel of the target, or says why there is none.
void lower_groups(module& m, const fuse& target);

} // namespace ingot::passes
