#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Stores small tensors that a kernel reads over and over, in the form in which it reads them fastest: the computed
/// indices of a gather, such as those of a resize, and the weights of a depthwise convolution in the order of its
/// image.
struct store_tables {
    /// A GPU has its own pass for the weights.
    bool turns_weights = true;
    /// Also indices that are broadcast or sliced on their way from the floats, as the taps of a linear resize are,
    /// and the image that several of those read along its lines.
    bool stores_taps = true;

    static std::string name() { return "store_tables"; }
    void apply(module& m) const;
};

} // namespace ingot::passes
