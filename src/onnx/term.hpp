#pragma once

#include "src/onnx/node.hpp"

namespace ingot::onnx {

/// Input `i` of the node.
inline term input_term(node& n, std::size_t i) { return {n, n.input(i)}; }
/// Input `i`, which must be of floats, in the type in which its arithmetic is done.
term real_input(node& n, std::size_t i);
/// int64 0, 1, ..., `length` - 1.
inline term positions(builder& b, const expr& length) { return {b, b.add(op::iota{length})}; }

/// How an index beyond a dimension of a b c is brought back: a a|a b c, c b|a b c, b a|a b c and b c|a b c.
enum class boundary : std::uint8_t { edge, reflect, mirror, wrap };
term fold_index(const term& index, const expr& length, boundary rule);

} // namespace ingot::onnx
