#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ingot::runtime {

/// The PTX of a kernel's indirect twin; see `device::indirect_twin`. Nothing if the code uses a parameter in another
/// way than by loading from it or as a tensor map, or has other functions.
std::optional<std::string> with_indirect_arguments(std::string_view ptx);

/// That of `line_writer`, named `write_lines`. Tensor maps need Hopper and CUDA 12.3.
std::string line_writer_ptx(bool writes_tensor_maps);

} // namespace ingot::runtime
