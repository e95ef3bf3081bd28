#pragma once

#include "src/onnx/term.hpp"

/// The products that the plain, the integer and the fused ops share.
namespace ingot::onnx {

/// Swaps the last two dimensions. A vector stays as it is.
instruction_ref transposed_matrices(builder& b, instruction_ref x);

/// By NumPy's rule: a vector counts as a matrix of one row on the left, and of one column on the right.
term matmul(node& n, instruction_ref left, instruction_ref right);
/// The same with `multiply` in place of `dot`.
term matmul(node& n, instruction_ref left, instruction_ref right,
            const std::function<instruction_ref(instruction_ref, instruction_ref)>& multiply);

/// With the node's attributes.
operation convolution_of(node& n, instruction_ref weights);
term convolve(node& n, instruction_ref x, instruction_ref weights);

/// Adds input `i`, if the node has it, along the channels.
term with_bias(node& n, const term& y, std::size_t i);

} // namespace ingot::onnx
