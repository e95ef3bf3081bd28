#pragma once

#include "src/onnx/node.hpp"

namespace ingot::onnx {

/// The attributes that say how a window of these lengths slides.
struct window_attributes {
    integer_list stride;
    integer_list dilation;
    /// All amounts before, then all amounts after.
    std::vector<expr> padding;

    window_attributes(node& n, const std::vector<expr>& lengths);

    /// How many places the window has along its dimension `k`, where it has `length` elements and the image `extent`.
    expr places(std::size_t k, const expr& length, const expr& extent) const;
};

/// The dimensions after the first two, of which there must be some.
std::vector<expr> spatial_dims(instruction_ref x);
/// The spatial dimensions of `weights`, which must agree with the node's 'kernel_shape'.
std::vector<expr> kernel_lengths(node& n, instruction_ref weights);

} // namespace ingot::onnx
