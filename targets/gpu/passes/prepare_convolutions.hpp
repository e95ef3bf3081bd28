#pragma once

#include "src/ops/primitives.hpp"

#include <ingot/module.hpp>

namespace ingot::passes {

/// Gives a convolution operands that a GPU can fetch in aligned pieces of channels. It runs before decomposition.
///
/// An operand that comes from the program's inputs with its channels first is copied to channels-last. Channels that
/// are no whole number of pieces, such as the three of an image, are padded with zeros in that copy, and so are the
/// image's borders. Two kinds of image need no copy: one for which the target has a direct kernel, and one that is cut
/// into patches whose lines are aligned pieces. The latter becomes a plain product.
struct prepare_convolutions {
    /// The types that have a matrix instruction. For others, the arithmetic takes longer than any way of fetching.
    std::vector<element_type> types;
    /// Says of an image's type, channels and windows whether the target convolves it where it lies.
    std::function<bool(element_type, std::int64_t channels, const op::unfold&)> has_image_kernel;

    static std::string name() { return "prepare_convolutions"; }
    void apply(module& m) const;
};

} // namespace ingot::passes
