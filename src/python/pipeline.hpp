#pragma once

#include <ingot/program.hpp>

#include <nanobind/nanobind.h>

namespace ingot::python {

/// Passes, and the calls of a program that take them.
void bind_pipeline(nanobind::module_& m, nanobind::class_<program>& programs);

} // namespace ingot::python
