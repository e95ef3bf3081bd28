#pragma once

#include "report.hpp"

#include <ingot/verify.hpp>

namespace ingot::driver {

/// Runs the model with every node's result stored, both as `exe` was compiled and unconverted on `reference`.
/// Adds to `r` each node's range and error, and where NaN or infinity first arises and what to do about it.
void compare_nodes(program p, const executable& exe, compile_options settings, const target& reference,
                   const parameter_map& inputs, report& r);

/// The first node whose result on the target is not the one on `ref`, with every node's result stored.
std::optional<std::string> first_wrong_node(program p, const target& t, const parameter_map& inputs,
                                            verify_options settings);

} // namespace ingot::driver
