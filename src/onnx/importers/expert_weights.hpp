#pragma once

#include "src/onnx/term.hpp"

namespace ingot::onnx {

/// A QMoE's projection `number`, from 0, as [experts, outputs, inputs] in the type of the activations.
instruction_ref expert_weights(node& n, std::size_t number);

} // namespace ingot::onnx
