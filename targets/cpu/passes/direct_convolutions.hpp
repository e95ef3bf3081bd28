#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Makes a convolution with few filters to a group a sum over windows of a channels-first image, whose vectors lie
/// along its lines. As a product it would have the filters in the lanes, and multiply zeros in the rest. It runs before
/// decomposition.
struct direct_convolutions {
    /// Of float32 in a vector.
    int lanes = 16;

    static std::string name() { return "direct_convolutions"; }
    void apply(module& m) const;
};

} // namespace ingot::passes
