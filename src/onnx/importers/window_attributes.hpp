#pragma once

#include "src/onnx/node.hpp"

namespace ingot::onnx {

/// The attributes that say how a window of these lengths slides.
struct window_attributes {
    integer_list stride;
    integer_list dilation;
    /// All amounts before, then all amounts after.
    std::vector<expr> padding;

    /// An error if the node has both 'pads' and 'auto_pad'.
    window_attributes(node& n, const std::vector<expr>& lengths) : window_attributes(n, lengths, false) {}
    /// For the node's 'kernel_shape'. In a pool, 'auto_pad' overrules 'pads', as it does in ONNX Runtime.
    static window_attributes of_pool(node& n);

    /// How many places the window has along its dimension `k`, where it has `length` elements and the image `extent`.
    expr places(std::size_t k, const expr& length, const expr& extent) const;

private:
    window_attributes(node& n, const std::vector<expr>& lengths, bool is_pool);
};

/// The dimensions after the first two, of which there must be some.
std::vector<expr> spatial_dims(instruction_ref x);
/// `weights`, with the node's 'kernel_shape' as their spatial dimensions. Weights of any other are refused.
instruction_ref with_kernel_shape(node& n, instruction_ref weights);

} // namespace ingot::onnx
