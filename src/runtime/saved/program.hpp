#pragma once

#include "src/runtime/program/host_program.hpp"
#include "src/runtime/saved/container.hpp"

/// Between a host program and a file's contents. A new field of the program goes into `ingot_saved.proto`,
/// `encode.cpp` and `decode.cpp`.
namespace ingot::saved {

/// The blobs are views of the program's code and weights.
file_contents encode(const runtime::host_program& program);

/// The weights are views of the blobs, which `owner` keeps alive. An error says what is inconsistent.
runtime::host_program decode(const file_contents& contents, const std::shared_ptr<const void>& owner);

} // namespace ingot::saved
