#pragma once

#include <ingot/builder.hpp>

namespace ingot {

/// The three results of `op::attention`.
struct attention_sums {
    instruction_ref values;
    instruction_ref maximum;
    instruction_ref total;

    /// Adds the op, and gives its results as one part.
    static attention_sums of(builder& b, const std::vector<instruction_ref>& inputs, const expr& parts,
                             std::int64_t group);
    /// Makes one part of those along axis 0. All three then have the dimensions of the values.
    void merge_parts(builder& b);
};

} // namespace ingot
