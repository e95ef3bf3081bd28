#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Stores the constant right operand of a product so that a GPU's matrix instructions can fetch it in aligned pieces:
/// with its depth contiguous, and each line padded to 16 bytes. One that they can fetch already stays as it is.
///
/// A depthwise convolution's filters get their channels last, since a thread takes a vector of channels.
struct align_weights {
    /// The types that have a matrix instruction. Only those of 16 bits can also be read along the columns.
    std::vector<element_type> types;

    static std::string name() { return "align_weights"; }
    void apply(module& m) const;
};

} // namespace ingot::passes
