#pragma once

#include "src/onnx/model.hpp"

namespace ingot::onnx {

/// An error if the model or one of its functions imports an opset that is newer than Ingot.
void check_newest_opsets(const model& file);
/// An error if some of `nodes` meant something else in the model's opset than in the oldest that Ingot reads.
void check_oldest_opset(const model& file, const std::vector<const graph_node*>& nodes);

} // namespace ingot::onnx
