#pragma once

#include "src/onnx/term.hpp"

/// Weights of FP4 or FP8 codes, with a scale for each block.
namespace ingot::onnx {

/// Input `i`, which must have that type and rank.
term typed_input(node& n, std::size_t i, element_type type, std::size_t rank);
/// The attribute `block_size`, which must be positive.
std::int64_t block_length(node& n, std::int64_t usual);
/// In float32, the codes times their blocks' scales. `block` has the lengths along the last dimensions.
term block_scaled(node& n, const term& codes, const term& scales, const integer_list& block);

} // namespace ingot::onnx
