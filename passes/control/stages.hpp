#pragma once

#include <ingot/module.hpp>
#include <ingot/pass.hpp>

namespace ingot::passes {

/// Cuts a module that has control flow into `stage`s, so that it and its branches and loops hold nothing else but
/// control ops. A module with no control flow stays as it is.
struct split_stages {
    static std::string name() { return "split_stages"; }
    static void apply(module& m);
};

/// `m` itself if it has no control flow. Otherwise splits it, and gives the bodies of all its stages.
std::vector<module_ref> straight_modules(module& m);

/// The same pass for programs with control flow too: it splits those, and runs on each stage as on a main module.
pass in_stages(pass each);

} // namespace ingot::passes
