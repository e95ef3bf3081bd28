#pragma once

#include "src/ops/size_source.hpp"

#include <cmath>
#include <optional>

namespace ingot::op {

/// The weight of an element at some distance from the point that is read.
struct filter {
    bool cubic = false;
    double slope = -0.75;

    std::int64_t radius() const { return cubic ? 2 : 1; }

    term weight(const term& distance) const {
        const term d = abs(distance);
        if (!cubic)
            return max(1 - d, 0);
        return where(d < 1, ((slope + 2) * d - (slope + 3)) * d * d + 1,
                     where(d < 2, slope * (d - 1) * (d - 2) * (d - 2), 0));
    }
};

/// One dimension of a resize. Its scale is `factor` where scales are given, and else `above / below`.
struct resized_axis {
    std::size_t axis;
    expr from;
    expr to;
    std::optional<double> factor;
    expr above = to;
    expr below = from;
    /// In place of `factor`, where the scales are not constant.
    std::optional<term> given;
    /// Divides by the scale in double, so that 3 / 0.6F is just below 5.
    bool in_double = false;

    bool is_unchanged() const { return !given && from == to && (factor ? *factor == 1 : above == below); }
    /// Scales are float32 and meant to round as such: 3 / 0.6 is 5. A ratio of sizes must be exact at whole numbers.
    element_type coordinate_type() const { return (factor || given) && !in_double ? float_type : double_type; }
    term unscaled(const term& x) const { return given ? x / *given : factor ? x / *factor : x * below / above; }
    term scaled(const term& x) const { return given ? x * *given : factor ? x * *factor : x * above / below; }

    /// How many elements of the input `count` elements of the output cover, rounded up.
    expr covered(std::int64_t count) const {
        if (!factor)
            return ceil_div(below * count, max(above, 1));
        return static_cast<std::int64_t>(std::min(std::ceil(static_cast<double>(count) / *factor), 1e12));
    }
};

/// The length times a float32 scale, rounded down.
expr scaled_length(const size_source& sizes, const expr& length, const term& factor);
expr scaled_length(builder& b, const size_source& sizes, const expr& length, double factor);

/// ONNX's Resize, one axis after another, as weighted sums of gathers.
struct resizer {
    std::string mode;
    std::string transform;
    /// ONNX's `nearest_mode`, or `by_scale`, which rounds up where an axis shrinks and down where it grows.
    std::string rounding;
    double cubic_slope = -0.75;
    bool antialias = false;
    bool exclude_outside = false;
    double extrapolation = 0;
    std::vector<resized_axis> axes;
    /// For `tf_crop_and_resize`: the start along each of `axes`, then the ends.
    std::optional<term> region;

    /// An interpolated result is not rounded to the input's type yet.
    term build(builder& b, const term& input) const;
};

} // namespace ingot::op
