#pragma once

#include "targets/codegen/backend.hpp"

namespace ingot::codegen {

/// Makes a plan the fastest of its candidates. They are timed on the device of that index, with tensors that rotate
/// through more memory than a cache holds. An error says so if the device is not there.
void tune(kernel_plan& plan, const fused_kernel& source, const backend& target, const compile_options& options,
          int device);

} // namespace ingot::codegen
