#pragma once

#include "targets/fused/fused_kernel.hpp"

namespace ingot::gpu {

/// One operand of a product, as rows (m for the left one, n for the right) by depth (k).
struct contraction_operand {
    instruction_ref ins = nullptr;
    bool is_right = false;
    expr rows;
    /// True if neighbours in memory are along k. Its tile in shared memory lies the same way.
    bool depth_major = true;
    /// How many such neighbours are one aligned piece of an input; 0 if elements have to be computed.
    int direct_lanes = 0;
    /// Where they have to, how many can be computed together.
    int computed_lanes = 1;

    tensor_index index(tensor_index batch, const expr& row, const expr& depth) const;
};

/// The product at the core of a contract kernel. A convolution is one whose left operand is a view of windows.
struct contraction {
    explicit contraction(const fused::fused_kernel& source);

    instruction_ref core;
    std::vector<expr> batch;
    expr depth;
    contraction_operand left;
    contraction_operand right;
    /// The right operand of a *twin*: a second core with the same left operand and shape, as in a gated activation.
    std::optional<contraction_operand> twin;
    instruction_ref twin_core = nullptr;

    std::size_t parts() const { return twin ? 2 : 1; }
    const contraction_operand& right_of(std::size_t part) const { return part == 1 && twin ? *twin : right; }
    /// The product, or with 1 its twin, as if it were alone.
    contraction part(std::size_t number) const;
};

} // namespace ingot::gpu
