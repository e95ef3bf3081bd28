#pragma once

#include <nanobind/nanobind.h>

namespace ingot::python {

/// Adds `CompileOptions` and `OnnxOptions`, which are set by name.
void bind_options(nanobind::module_& m);

} // namespace ingot::python
