#pragma once

#include "src/ops/ordering/ordering.hpp"

#include <ingot/builder.hpp>

namespace ingot::op {

/// (data, int64 targets, updates): the primitive behind every scatter. One after another, each update replaces the
/// element of the data that its target names along `axis`, or is combined with it. A target out of range drops its
/// update. Apart from `axis`, the updates have the data's dimensions, and the targets have those or 1.
struct scatter_along {
    static constexpr std::string_view name = "scatter_along";
    std::int64_t axis = 0;
    /// `none`, or one of those of `reduce_segments`. Sums and products need a type in which arithmetic is done.
    std::string reduction = "none";

    static auto reflect(auto& self) { return fields(field("axis", self.axis), field("reduction", self.reduction)); }
    bool replaces() const { return reduction == "none"; }
    scan_kind kind() const { return reduce_segments{axis, reduction}.kind(); }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
};

/// (int64 targets, unsigned updates), of the same dimensions: a `scatter_along` into zeros that have `length` elements
/// along `axis`. Its result does not depend on the updates' order, so a GPU takes it by atomics.
struct scatter_atomic {
    static constexpr std::string_view name = "scatter_atomic";
    std::int64_t axis = 0;
    expr length;
    /// `add` or `max`.
    std::string reduction = "add";

    static auto reflect(auto& self) {
        return fields(field("axis", self.axis), field("length", self.length), field("reduction", self.reduction));
    }
    shape compute_shape(const input_shapes& inputs) const;
    instruction_ref decompose(builder& b, const std::vector<instruction_ref>& inputs) const;
};

} // namespace ingot::op
