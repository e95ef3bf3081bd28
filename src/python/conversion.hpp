#pragma once

#include <ingot/target.hpp>

#include <nanobind/nanobind.h>

namespace ingot::python {

/// Python's `Conversion`: the options that say how a model is converted to lower precision.
struct conversion {
    compile_options options;
};

void bind_conversion(nanobind::module_& m);

} // namespace ingot::python
