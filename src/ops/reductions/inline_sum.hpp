#pragma once

#include <ingot/operation.hpp>

namespace ingot::op {

/// The sum of a float32 row, with the rank kept. It starts no kernel: each kernel that needs it computes it again.
struct inline_sum {
    static constexpr std::string_view name = "inline_sum";

    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
};

} // namespace ingot::op
