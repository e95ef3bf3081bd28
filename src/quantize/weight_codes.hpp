#pragma once

#include "src/quantize/error_feedback.hpp"

#include <ingot/argument.hpp>

#include <functional>
#include <span>
#include <vector>

namespace ingot::quantizing {

/// A product's weights as they are stored, in float32, half or bf16: [depth, rows] if `transposed`, else [rows, ...].
struct stored_weights {
    argument tensor;
    bool transposed = false;

    std::size_t rows() const { return tensor.get_shape().lens().at(transposed ? 1 : 0); }
    std::size_t depth() const { return tensor.get_shape().elements() / rows(); }
    bool is_finite() const;
    /// The largest magnitude at each position along the depth.
    std::vector<float> largest_by_depth() const;

    /// Enough for transposed weights to be read in whole cache lines.
    static constexpr std::size_t strip_rows = 32;
    /// Calls `body` in parallel for each strip of rows, with its first row and its values as [rows, depth].
    void for_each_strip(const std::function<void(std::size_t first, std::span<float> values)>& body) const;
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

/// `std::nearbyint` for magnitudes below 2^22, without its call.
inline float nearest_whole(float x) {
    constexpr float no_fraction = 0x1.8p23F;
    return (x + no_fraction) - no_fraction;
}

/// The weights times `factors`, which are one or one for each position along the depth, in int8 or an FP8 type, with
/// one scale for each row.
weight_codes codes_by_row(const stored_weights& weights, const std::vector<double>& factors,
                          const error_feedback& feedback, element_type type);

} // namespace ingot::quantizing
