#pragma once

#include "src/onnx/node.hpp"

namespace ingot::onnx {

/// Input `i` of the node.
inline term input_term(node& n, std::size_t i) { return {n, n.input(i)}; }
/// Input `i`, which must be of floats, in the type in which its arithmetic is done.
term real_input(node& n, std::size_t i);

using op::boundary;
using op::fold_index;
using op::positions;

} // namespace ingot::onnx
