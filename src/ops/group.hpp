#pragma once

#include <ingot/operation.hpp>

namespace ingot::op {

/// Ops that a user wants in one kernel. Its one submodule is the body, whose parameters are the inputs in order. The
/// result is a tuple. Unlike a `fused`, it may hold any op, and `decompose` does not open it.
struct group {
    static constexpr std::string_view name = "group";

    static shape compute_shape(const input_shapes& inputs);
};

} // namespace ingot::op
