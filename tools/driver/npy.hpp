#pragma once

#include <ingot/argument.hpp>

/// NumPy's file format. It has no codes for bf16 and FP8, so those are stored as raw elements of their size.
namespace ingot::driver {

/// Raw elements are taken as `wanted`, if that is such a type and has their size.
argument decode_npy(std::string_view bytes, element_type wanted);
std::string encode_npy(const argument& tensor);

} // namespace ingot::driver
