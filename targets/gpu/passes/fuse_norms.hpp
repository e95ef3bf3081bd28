#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Leaves the norm of a single row to the products that read it, as in a step of decoding: its sums become
/// `inline_sum`. Each block then finds them while its weights are on their way, which takes less than a launch.
struct fuse_norms {
    static std::string name() { return "fuse_norms"; }
    void apply(module& m) const;
};

} // namespace ingot::passes
