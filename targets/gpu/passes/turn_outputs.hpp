#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// The kernel of a reduction or a short product has its own order, and would scatter a large output that lies another
/// way. It writes that in its own order instead, and a map turns it through shared memory.
struct turn_outputs {
    static std::string name() { return "turn_outputs"; }
    static void apply(module& m);
};

} // namespace ingot::passes
