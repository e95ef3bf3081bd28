#pragma once

#include "src/provider/graphs.hpp"

#include <ingot/onnx.hpp>

namespace ingot::provider {

struct partition {
    /// Each becomes one executable. No path leaves a part and comes back to it.
    std::vector<graph_part> parts;
    /// For each node that stays with ONNX Runtime, its name and why.
    std::vector<std::string> reasons;
};

/// Divides the nodes that no other provider has into the fewest parts that the importer takes.
/// The body of a node that may be taken whole is left alone, since ONNX Runtime asks about bodies first.
partition find_parts(Ort::ConstGraph graph, const onnx_options& options);

} // namespace ingot::provider
