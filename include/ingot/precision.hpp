#pragma once

#include <ingot/program.hpp>

#include <iosfwd>
#include <string>
#include <vector>

namespace ingot {

/// The program with the quantisation that `options` ask for written out, as `compile` does first. Calibration runs
/// `options.calibration` through it on the CPU.
[[nodiscard]] program quantize(const program& p, const compile_options& options);

/// How far one output of a converted model is from the original's, at its worst over the samples. A figure is NaN if
/// the two differ in shape, or in where they have NaN or an infinity.
struct conversion_error {
    std::string output;
    /// The largest absolute difference.
    double largest = 0;
    /// The length of the difference over that of the original.
    double relative = 0;
    double cosine = 1;
};

/// Runs both on each sample.
std::vector<conversion_error> measure_conversion(const executable& original, const executable& converted,
                                                 const std::vector<parameter_map>& samples);

std::ostream& operator<<(std::ostream& out, const conversion_error& found);

} // namespace ingot
