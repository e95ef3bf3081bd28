#pragma once

#include <nanobind/nanobind.h>

/// The native halves of the package's modules for writers of passes.
namespace ingot::python {

/// For `ingot.analysis` and `ingot.rewrite`.
void bind_analyses(nanobind::module_& m);
/// For `ingot.testing`.
void bind_checks(nanobind::module_& m);
/// For `ingot.match`.
void bind_patterns(nanobind::module_& m);

} // namespace ingot::python
