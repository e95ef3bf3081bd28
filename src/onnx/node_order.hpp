#pragma once

#include "src/onnx/model.hpp"

namespace ingot::onnx {

/// The nodes that `outputs` need, each after those that it reads, and otherwise in the file's order. An error names a
/// value that is defined twice or never, or a node in a cycle.
std::vector<const graph_node*> needed_nodes(const model& file, const std::vector<std::string>& outputs);

} // namespace ingot::onnx
