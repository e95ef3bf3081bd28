#pragma once

#include "options.hpp"
#include "report.hpp"

namespace ingot::driver {

report read_command(const options& given);
report params_command(const options& given);
report compile_command(const options& given);
report machine_code_command(const options& given);
report run_command(const options& given);
report verify_command(const options& given);
report time_command(const options& given);
report perf_command(const options& given);

/// What `compile` and `perf` end with.
void add_slow_paths(const executable& exe, const options& given, report& r);

report op_command(const options& given);
report onnx_command(const options& given);
report targets_command(const options& given);

} // namespace ingot::driver
