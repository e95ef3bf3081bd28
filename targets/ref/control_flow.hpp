#pragma once

#include <ingot/module.hpp>

namespace ingot::ref {

/// The results of an op of src/ops/control_flow.hpp. The symbols that it defines are added to `sizes`.
std::vector<argument> evaluate_control(instruction_ref ins, const input_values& inputs, symbol_values& sizes);

} // namespace ingot::ref
