#pragma once

#include "src/onnx/model.hpp"
#include "src/provider/ort.hpp"

/// From ONNX Runtime's graphs to the importer's.
namespace ingot::provider {

/// With its domain in front, unless that is the default one.
std::string op_of(Ort::ConstNode node);
/// Its name, or else its first output's.
std::string name_of(Ort::ConstNode node);
/// Its inputs that are not left out, and what its subgraphs read from around it.
std::vector<Ort::ConstValueInfo> values_read_by(Ort::ConstNode node);
/// Those that are not left out.
std::vector<Ort::ConstValueInfo> results_of(Ort::ConstNode node);

/// True if the value can pass between ONNX Runtime and an executable: a tensor with whole bytes for its elements.
bool can_pass(Ort::ConstValueInfo value);
/// An error if Ingot has no such type.
element_type element_type_of(ONNXTensorElementDataType type);

/// Some nodes of a graph, with the values that enter and leave them.
struct graph_part {
    std::vector<Ort::ConstNode> nodes;
    /// No constants.
    std::vector<Ort::ConstValueInfo> inputs;
    std::vector<Ort::ConstValueInfo> outputs;
};

enum class constants : std::uint8_t {
    /// The model must go before ONNX Runtime's graph does.
    borrowed,
    copied
};

/// Its nodes, inputs and outputs are in the order of the part's.
onnx::model as_model(Ort::ConstGraph graph, const graph_part& part, constants holding);

} // namespace ingot::provider
