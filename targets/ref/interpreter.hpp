#pragma once

#include <ingot/module.hpp>

namespace ingot::ref {

/// Evaluates `m` op by op. `inputs` are row-major host tensors, in the order of its parameters. A result may share
/// memory with an input or a literal.
std::vector<argument> interpret(const module& m, const std::vector<argument>& inputs, const symbol_values& sizes);

} // namespace ingot::ref
