#pragma once

#include "src/onnx/node.hpp"
#include "src/ops/size_source.hpp"

namespace ingot::onnx {

inline op::size_source sizes_of(node& n) {
    return {[&n](const term& length) { return n.read_lengths(length.get()).at(0); },
            [&n](const std::string& hint) { return n.new_size(hint); }};
}

} // namespace ingot::onnx
