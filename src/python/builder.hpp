#pragma once

#include <ingot/program.hpp>

#include <nanobind/nanobind.h>

namespace ingot::python {

/// Adds expressions, ops, instructions and modules, and gives `Program` its ways to them and to passes.
void bind_builder(nanobind::module_& m, nanobind::class_<program>& programs);

} // namespace ingot::python
