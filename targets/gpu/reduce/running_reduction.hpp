#pragma once

#include "targets/gpu/block.hpp"

namespace ingot::gpu {

/// One pass over a row: a reduction, or a pair of passes/analysis/paired_reductions.hpp. Its state has one value for
/// each reduction, and for a variance also the number of elements so far, which is a scalar.
class running_reduction {
public:
    static constexpr int most_fields = 3;

    /// A scalar or vector of the row. It does not exist where `valid`, if that is defined, is false.
    struct element {
        kernel::value x;
        kernel::value valid;
    };

    /// With `paired`, it takes in the second of a pair if there is one.
    running_reduction(const block& here, instruction_ref core, bool paired);

    const std::vector<instruction_ref>& cores() const { return cores_; }
    /// What it reduces.
    instruction_ref input() const { return cores_.front()->input(0); }

    /// The state of an empty row.
    kernel::values start(int lanes) const;
    /// Takes in more elements. If the state is scalars, all lanes of the elements are in its row.
    kernel::values absorb(const kernel::values& state, const std::vector<element>& elements) const;
    /// Merges these states with those of the other lanes in each group of `width`, and gives all of them the result.
    /// A group's lanes are `step` apart.
    kernel::values merge(const std::vector<kernel::values>& states, int width, int step = 1) const;
    /// The cores' results for a row of `length` elements.
    kernel::values finish(kernel::values state, const expr& length) const;

private:
    enum class kind : std::uint8_t { single, exp_sum, variance };

    kernel::value combine(std::size_t core, const kernel::values& parts, int width, int step = 1) const;
    kernel::values moments_of(const std::vector<element>& elements, const kernel::value& sum) const;

    const block* here_;
    std::vector<instruction_ref> cores_;
    kind kind_ = kind::single;
};

} // namespace ingot::gpu
