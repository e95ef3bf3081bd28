#pragma once

#include <ingot/operation.hpp>

namespace ingot::op {

/// A uint64 scalar that is different each time it is computed: a clock of the device, for a key of random numbers.
/// It has no `evaluate`, so nothing folds it, and fusion never computes it twice.
struct entropy {
    static constexpr std::string_view name = "entropy";

    static shape compute_shape(const input_shapes& inputs) {
        inputs.expect_count(0);
        return shape{uint64_type};
    }
};

} // namespace ingot::op
