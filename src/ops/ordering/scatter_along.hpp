#pragma once

#include "src/ops/ordering/ordering.hpp"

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

} // namespace ingot::op
