#pragma once

#include <nanobind/nanobind.h>

namespace ingot::python {

/// Conditions on sizes, and what is known of a size. `Expr` must be bound already.
void bind_sizes(nanobind::module_& m);

} // namespace ingot::python
