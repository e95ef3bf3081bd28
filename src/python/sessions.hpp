#pragma once

#include <nanobind/nanobind.h>

namespace ingot::python {

/// Adds `Session` and `SessionGroup`.
void bind_sessions(nanobind::module_& m);

} // namespace ingot::python
