#pragma once

#include <ingot/operation.hpp>

/// The primitives for which the order of the elements along one axis matters: the cores of the kernel families `scan`,
/// `sort` and `scatter`.
///
/// Sorting counts NaN as the largest number and the two zeros as equal. Equal elements keep their order.
namespace ingot::op {

enum class scan_kind : std::uint8_t { sum, prod, max, min, log_sum_exp };

/// `prefix_scan_sum` and so on: each element combines those up to it, or before it if `exclusive`.
struct scan {
    scan_kind kind = scan_kind::sum;
    std::int64_t axis = 0;
    bool exclusive = false;
    /// It runs from the last element to the first.
    bool reverse = false;

    std::string_view name() const;
    static auto reflect(auto& self) {
        return fields(field("axis", self.axis), field("exclusive", self.exclusive), field("reverse", self.reverse));
    }
    /// The result over no elements, to be converted as `write_real` does.
    double identity() const;
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
};

/// The int64 positions of the `k` largest or smallest elements, from the most extreme on.
struct topk_indices {
    static constexpr std::string_view name = "topk_indices";
    std::int64_t axis = 0;
    expr k = 1;
    bool largest = true;

    static auto reflect(auto& self) {
        return fields(field("axis", self.axis), field("k", self.k), field("largest", self.largest));
    }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
};

/// (ascending rows, values) gives for each value how many elements of its row are less, as int64. The inputs have one
/// type, and the same dimensions apart from `axis`.
struct search_sorted {
    static constexpr std::string_view name = "search_sorted";
    std::int64_t axis = 0;

    static auto reflect(auto& self) { return fields(field("axis", self.axis)); }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
};

/// (data [N], updates [M], int64 starts [N + 1]), along `axis`: element i of the data is combined with the updates
/// from `starts[i]` up to `starts[i + 1]`, one after another. Starts are clamped, and may have 1 for other dimensions.
struct reduce_segments {
    static constexpr std::string_view name = "reduce_segments";
    std::int64_t axis = 0;
    /// `add`, `mul`, `max` or `min`.
    std::string reduction = "add";

    static auto reflect(auto& self) { return fields(field("axis", self.axis), field("reduction", self.reduction)); }
    scan_kind kind() const;
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
};

} // namespace ingot::op
