#pragma once

#include <ingot/module.hpp>

namespace ingot {

/// `run_passes` does this after every pass, so no pipeline has to list it.
struct dead_code_elimination {
    static std::string name() { return "dead_code_elimination"; }
    static void apply(module& m) { m.remove_dead_code(); }
};

} // namespace ingot
