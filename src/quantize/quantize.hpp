#pragma once

#include <ingot/program.hpp>

namespace ingot {

/// An error if the options for converting a model contradict each other, or name nodes that it lacks.
void check_conversion_options(const module& m, const compile_options& options);

/// Writes out `compile_options::quantize`.
struct quantize_pass {
    compile_options options;
    /// Calibration runs on its GPU, if that is present.
    target machine;
    /// Told how many samples have run.
    decltype(compile_options::progress) progress;

    static std::string name() { return "quantize"; }
    static pass_traits traits() { return {.sees_control_flow = true}; }
    void apply(module& m) const;
};

} // namespace ingot
