#pragma once

#include <ingot/argument.hpp>

#include <span>
#include <vector>

/// Rounding weights to codes.
namespace ingot::quantizing {

/// A product's weights, with one row for each column or filter of its result.
struct weight_matrix {
    std::size_t rows = 0;
    std::size_t depth = 0;
    std::vector<float> values;

    /// `weights` are [depth, rows] if `transposed`, else [rows, ...].
    weight_matrix(const argument& weights, bool transposed);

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
/// In uint4, with a zero point and a scale of `scale_type` for each `group` neighbours in a row.
weight_codes codes_by_group(const weight_matrix& weights, std::size_t group, element_type scale_type);

} // namespace ingot::quantizing
