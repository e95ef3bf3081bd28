#pragma once

#include <ingot/kernel.hpp>
#include <ingot/module.hpp>

namespace ingot::passes {

/// Stores the constant 4-bit codes that products decode in the order of `gpu::code_order`. Views restore the order of
/// the graph, so any other reader shares that one copy.
struct interleave_codes {
    kernel::machine machine;

    static std::string name() { return "interleave_codes"; }
    void apply(module& m) const;
};

} // namespace ingot::passes
