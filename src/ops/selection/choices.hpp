#pragma once

#include <ingot/builder.hpp>

/// The primitives that choose elements by their values.
namespace ingot::op {

/// The int64 positions of the first `count` elements of a list of bools that are true. If there are fewer, the list's
/// length stands for the rest.
struct true_positions {
    static constexpr std::string_view name = "true_positions";
    expr count = 1;

    static auto reflect(auto& self) { return fields(field("count", self.count)); }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
};

/// (float32 boxes [4, N], ascending int64 starts [S], a float32 limit) is greedy non-maximum suppression within each
/// segment of the boxes. A box is its lower ends along two axes, then its upper ends. A segment ends where the next
/// starts, and the first starts at 0.
///
/// In their order, up to `most` boxes are kept whose intersection over union with each kept one is not above the limit.
/// In the int64 result [N], a segment has the positions of those, and then -1.
struct suppress_boxes {
    static constexpr std::string_view name = "suppress_boxes";
    expr most = 1;

    static auto reflect(auto& self) { return fields(field("most", self.most)); }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
};

/// (boxes, starts, limit, int64 keys [N]) is `suppress_boxes` with each segment's boxes taken from the lowest key up,
/// and among equal keys in their order. A segment's keys are not above those of the next.
struct suppress_by_key {
    static constexpr std::string_view name = "suppress_by_key";
    expr most = 1;

    static auto reflect(auto& self) { return fields(field("most", self.most)); }
    shape compute_shape(const input_shapes& inputs) const;
    instruction_ref decompose(builder& b, const std::vector<instruction_ref>& inputs) const;
};

} // namespace ingot::op
