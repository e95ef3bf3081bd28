#pragma once

#include "targets/gpu/block.hpp"

namespace ingot::gpu {

/// One pass over a row: a reduction, or a maximum with its `find_exp_sum`. Its state has one value for each.
class running_reduction {
public:
    running_reduction(const block& here, instruction_ref core, instruction_ref exp_sum);

    const std::vector<instruction_ref>& cores() const { return cores_; }
    /// What it reduces.
    instruction_ref input() const { return cores_.front()->input(0); }

    /// The state of an empty row. Its first value is also what stands in for an element that does not exist.
    kernel::values start(int lanes) const;
    /// Takes in more elements. If the state is scalars, all lanes of the elements are in its row.
    kernel::values absorb(const kernel::values& state, const kernel::values& elements) const;
    /// Merges these states with those of the other lanes in each group of `width`, and gives all of them the result.
    kernel::values merge(const std::vector<kernel::values>& states, int width) const;
    /// The cores' results for a row of `length` elements.
    kernel::values finish(kernel::values state, const expr& length) const;

private:
    kernel::value combine(std::size_t core, const kernel::values& parts, int width) const;

    const block* here_;
    std::vector<instruction_ref> cores_;
};

} // namespace ingot::gpu
