#pragma once

#include "options.hpp"
#include "report.hpp"

#include <ingot/program.hpp>

/// The flags that convert a model to lower precision.
namespace ingot::driver {

/// Each folder in `path` is a sample. If there is none, each file is one for a model with one input; else `path` is.
std::vector<parameter_map> read_samples(const program& p, const std::string& path);

/// Quantises `p` now, and leaves the rest of `settings` for it. Quantising loses more than rounding can explain, so
/// with no tolerance given, the kernels are verified against this program.
program take_quantization(const program& p, compile_options& settings);

/// If `settings` convert the model, adds its error against the original to `r`. That is measured on the calibration
/// samples, else on the command's inputs, and on the CPU if `converted` is for a GPU that is not here.
void report_conversion(const program& p, const executable& converted, const compile_options& settings,
                       const options& given, report& r);

} // namespace ingot::driver
