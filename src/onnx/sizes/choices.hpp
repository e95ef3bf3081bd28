#pragma once

#include "src/onnx/scope.hpp"

namespace ingot::onnx {

/// What is computed in one of two ways, by a condition that only a call can tell: an If, or a node that meets a tensor
/// whose rank the call decides.
struct choice {
    std::string origin;
    expr condition;
    /// Adds one side to a scope, and gives its results. It may be called twice for a side.
    std::function<std::vector<any_value>(scope& inner, bool holds)> add_side;
    /// What is said to a call that takes a side which cannot run, ahead of the reason.
    std::string_view refusal;
    /// Also makes cases of the results that are shapes and differ, so that each side's stay known to later nodes.
    bool keeps_shapes_apart = false;
    /// If set, it is called before a result gets a case for each rank, and may throw.
    std::function<void()> on_ranks_differ;
};

/// Adds the choice to `outer`'s module, and gives its results. A side that cannot be imported at these sizes is left
/// out, and a call that takes it is refused.
std::vector<any_value> add_choice(scope& outer, const choice& wanted);

/// One case of a tensor that has several: that of `rank` if there is one, else the highest. A call in which another
/// holds is refused. Any other value stays as it is.
any_value with_one_rank(scope& around, const any_value& value, std::optional<std::size_t> rank,
                        const std::string& origin);

/// For a tensor that has cases: its elements in one list, and its dimensions.
std::vector<instruction_ref> flat_with_shape(builder& b, const any_value& value);

} // namespace ingot::onnx
