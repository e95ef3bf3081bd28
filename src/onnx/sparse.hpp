#pragma once

#include <ingot/argument.hpp>

namespace ingot::onnx {

/// The tensor of `dims` that has `values` at `indices`, and zeros elsewhere. An index is a row-major offset, or a row
/// of coordinates. Beyond 1 MiB the tensor may be at most 1,000 times as large as what the file stores of it.
argument densified(const argument& values, const argument& indices, const std::vector<std::int64_t>& dims);

} // namespace ingot::onnx
