#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// A product whose two halves meet element for element, as in a GLU or a GEGLU, becomes a product for each half.
/// Fusion makes a dual GEMM of those, which stores only what they give together.
struct split_gates {
    /// As `fuse::takes_dual`.
    std::function<bool(instruction_ref product)> takes_dual;

    static std::string name() { return "split_gates"; }
    void apply(module& m) const;
};

} // namespace ingot::passes
