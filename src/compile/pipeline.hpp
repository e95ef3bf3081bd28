#pragma once

#include <ingot/program.hpp>

namespace ingot {

/// Runs the passes that `options` ask for. Except for `ref`, each instruction is then one kernel.
void run_pipeline(module& m, const target& t, const compile_options& options,
                  const decltype(compile_options::progress)& calibration_progress = {});

} // namespace ingot
