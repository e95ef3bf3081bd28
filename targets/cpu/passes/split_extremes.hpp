#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Takes the minimum or maximum of a whole tensor row by row first, as for a scale that is computed at the call. The
/// threads share the rows, and those of a norm join its kernel. The result is the same in any order.
struct split_extremes {
    static std::string name() { return "split_extremes"; }
    static void apply(module& m);
};

} // namespace ingot::passes
