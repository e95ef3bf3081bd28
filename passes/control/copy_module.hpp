#pragma once

#include <ingot/builder.hpp>

namespace ingot {

/// Adds what `source` computes from `inputs`, which stand for its parameters, and gives its results. Each expression
/// in an attribute goes through `change`, if that is set.
std::vector<instruction_ref> copy_module(builder& b, const module& source, const std::vector<instruction_ref>& inputs,
                                         const std::function<expr(const expr&)>& change = {});

} // namespace ingot
