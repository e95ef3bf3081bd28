#pragma once

#include "src/provider/settings.hpp"

/// EPContext nodes. Each holds a saved executable, or the name of its file beside the model. The node's inputs and
/// outputs are the executable's, in order.
namespace ingot::provider {

bool is_own_context(Ort::ConstNode node);

executable load_context(Ort::ConstGraph graph, Ort::ConstNode node, const settings& given);

/// The node that stands for `fused` in the EPContext model. Unless that embeds it, this writes the executable's file.
Ort::Node save_context(Ort::ConstGraph graph, Ort::ConstNode fused, const executable& exe, const settings& given);

} // namespace ingot::provider
