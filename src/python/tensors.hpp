#pragma once

#include <ingot/element_type.hpp>

#include <nanobind/nanobind.h>

namespace ingot::python {

/// The name that NumPy, ml_dtypes and PyTorch all use: `float32`, `bfloat16`, `float8_e4m3fn`, ...
std::string_view python_name(element_type type);

/// Adds `Argument`, and its ways to and from buffers and DLPack capsules.
void bind_tensors(nanobind::module_& m);

} // namespace ingot::python
