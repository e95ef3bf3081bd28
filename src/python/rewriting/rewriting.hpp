#pragma once

#include <nanobind/nanobind.h>

namespace ingot::python {

/// What `ingot.testing` calls.
void bind_checks(nanobind::module_& m);

} // namespace ingot::python
