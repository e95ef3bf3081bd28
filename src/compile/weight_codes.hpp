#pragma once

#include <ingot/argument.hpp>

#include <span>
#include <vector>

/// Rounding weights to codes.
namespace ingot::quantizing {

/// A product's weights as they are stored, in float32, half or bf16: [depth, rows] if `transposed`, else [rows, ...].
struct stored_weights {
    argument tensor;
    bool transposed = false;

    std::size_t rows() const { return tensor.get_shape().lens().at(transposed ? 1 : 0); }
    std::size_t depth() const { return tensor.get_shape().elements() / rows(); }
    bool is_finite() const;
};

/// A product's weights, with one row for each column or filter of its result.
struct weight_matrix {
    std::size_t rows = 0;
    std::size_t depth = 0;
    std::vector<float> values;

    explicit weight_matrix(const stored_weights& weights);

    std::span<float> row(std::size_t i) { return std::span{values}.subspan(i * depth, depth); }
    std::span<const float> row(std::size_t i) const { return std::span{values}.subspan(i * depth, depth); }
};

/// The inputs of a `dequantizelinear`.
struct weight_codes {
    /// [rows, depth].
    argument codes;
    /// [rows, groups].
    argument scales;
    /// Like the scales, if there are any.
    argument zeros;
};

/// The largest value of a type of codes.
double largest_code(element_type type);

/// In int8 or an FP8 type, with one scale for each row.
weight_codes codes_by_row(const weight_matrix& weights, element_type type);
/// In uint4, with a zero point and a scale of `scale_type` for each `group` neighbours in a row, an even number.
/// The codes come packed, as `op::unpack` takes them.
weight_codes codes_by_group(const stored_weights& weights, std::size_t group, element_type scale_type);

} // namespace ingot::quantizing
