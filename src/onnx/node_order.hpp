#pragma once

#include "src/onnx/model.hpp"

namespace ingot::onnx {

/// The nodes that `outputs` need, each after those that it reads, and otherwise in the file's order. An error names a
/// value that is defined twice or never, or a node in a cycle. A subgraph may read the `outer` values too.
std::vector<const graph_node*> needed_nodes(const graph& file, const std::vector<std::string>& outputs,
                                            const std::vector<std::string>& outer = {});

} // namespace ingot::onnx
