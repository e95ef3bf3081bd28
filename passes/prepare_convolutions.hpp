#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Gives a convolution operands that a GPU can fetch in aligned pieces of channels. It runs before decomposition.
///
/// An operand that comes from the program's inputs with its channels first is copied to channels-last. Channels that
/// are no whole number of pieces, such as the three of an image, are padded with zeros in that copy, and so are the
/// image's borders.
struct prepare_convolutions {
    /// The types that have a matrix instruction. For others, the arithmetic takes longer than any way of fetching.
    std::vector<element_type> types;

    static std::string name() { return "prepare_convolutions"; }
    void apply(module& m) const;
};

} // namespace ingot::passes
