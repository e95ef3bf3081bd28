#pragma once

#include "src/onnx/node.hpp"
#include "src/onnx/scope.hpp"

namespace ingot::onnx {

/// What one iteration gives.
struct iteration {
    std::vector<any_value> next;
    /// They are stacked.
    std::vector<instruction_ref> items;
    /// One bool: whether to go on. Null means true.
    instruction_ref condition = nullptr;
};

using loop_body = std::function<iteration(scope& inner, op::loop_builder& loop, std::vector<any_value> carried)>;

/// Adds a loop of up to `trips` iterations to `outer`'s module, and gives the last carried values, then the stacked
/// items. It runs none if `condition` is there and false.
///
/// It calls `body` again until it knows which sizes change, and what each carried sequence holds.
std::vector<any_value> add_loop(scope& outer, const std::string& origin, const expr& trips, instruction_ref condition,
                                const std::vector<any_value>& initial, const loop_body& body);

/// The form of a value that leaves a submodule: without the sizes that were made after the first `outer_sizes`.
value_form form_outside(const scope& inner, const any_value& value, std::size_t outer_sizes);

/// The tensor of a value that must be one.
instruction_ref tensor_of(const any_value& value, std::string_view what);
/// The one bool of `x`, as a scalar.
instruction_ref as_flag(builder& b, instruction_ref x);

} // namespace ingot::onnx
