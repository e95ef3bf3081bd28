#pragma once

#include "src/quantize/gptq.hpp"
#include "src/quantize/layers.hpp"
#include "src/quantize/sample_runner.hpp"

// Each function here is one round of `samples` through `m`, and gives one result for each group of its layers.
namespace ingot::quantizing {

struct activation_range {
    /// The largest magnitudes: one for each k of a product, or one in all for a convolution.
    std::vector<double> largest;
    /// The sum of each row's largest magnitude, and the number of rows.
    double row_total = 0;
    double rows = 0;
    /// The sums of each channel's values and of their squares, and how many values each has.
    std::vector<double> sums;
    std::vector<double> squares;
    double count = 0;

    /// True if a few rows are so large that one scale would leave the others only a small part of int8's range.
    bool has_uneven_rows() const;
    /// True if the next row is likely to exceed the largest so far in many channels.
    bool has_few_rows() const { return rows < 32; }
};

std::vector<activation_range> measure_ranges(const module& m, const std::vector<readers>& groups,
                                             sample_runner& samples);

/// `steps` has each activation's step between int8 codes at which nothing is clipped: one, or one for each k. This
/// gives the share of them at which rounding and clipping together err least.
std::vector<double> best_clipping(const module& m, const std::vector<readers>& groups,
                                  const std::vector<std::vector<double>>& steps, sample_runner& samples);

std::vector<second_moments> measure_moments(const module& m, const std::vector<readers>& groups,
                                            sample_runner& samples);

} // namespace ingot::quantizing
