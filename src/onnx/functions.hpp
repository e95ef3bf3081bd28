#pragma once

#include "src/onnx/model.hpp"

namespace ingot::onnx {

/// An op that the file itself defines, by other ops.
struct local_function {
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    std::vector<graph_node> nodes;
    attribute_map defaults;
};

/// By the `op` of the nodes that call them.
using function_map = std::map<std::string, local_function>;

/// Replaces each call with the function's nodes. Their names get the call's in front.
/// It does so in subgraphs too, and then notes what those capture.
std::vector<graph_node> inline_functions(std::vector<graph_node> nodes, const function_map& functions);

} // namespace ingot::onnx
