#pragma once

#include <ingot/element_type.hpp>

#include <nanobind/nanobind.h>

#include <string>

namespace ingot::python {

/// The name that NumPy, ml_dtypes and PyTorch all use: `float32`, `bfloat16`, `float8_e4m3fn`, ...
std::string_view python_name(element_type type);
element_type type_named(std::string_view name);

/// Names come from files, so they need not be UTF-8.
inline nanobind::object to_str(const std::string& text) {
    return nanobind::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

/// Adds `Argument`, and its ways to and from buffers and DLPack capsules.
void bind_tensors(nanobind::module_& m);

} // namespace ingot::python
