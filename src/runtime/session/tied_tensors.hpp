#pragma once

#include "src/runtime/device/device.hpp"

/// Tensors that are views of a larger buffer: row-major, but with room for more elements along one axis.
namespace ingot::runtime {

/// The bytes from the first element of such a tensor to the end of its last.
std::size_t bytes_with_capacity(const shape& s, std::size_t axis, std::size_t capacity);
std::vector<std::int64_t> strides_with_capacity(const shape& s, std::size_t axis, std::size_t capacity);
/// True if the tensor's elements are where they would be in a buffer of that length along `axis`.
bool has_capacity(const argument& tensor, std::size_t axis, std::size_t capacity);
/// The length along `axis` that the tensor's strides tell of, if they are such a buffer's and any of them counts.
std::optional<std::size_t> capacity_of(const argument& tensor, std::size_t axis);

/// True if each element of `part` is the element of `whole` with the same index.
bool lies_within(const argument& part, const argument& whole);

/// Queues a copy of the elements of `from` to the same indices of `to`, one contiguous run at a time.
void copy_elements(device& where, const argument& to, const argument& from, void* stream);

/// Where a tied output of this shape goes: onto the input's own elements, or into the room that an earlier call of this
/// left behind them. Otherwise it is a view of a new buffer in the same place, with room to grow further.
/// `session_device` holds the input unless the host does.
argument reuse_buffer(const argument& input, const shape& output, device& session_device);

} // namespace ingot::runtime
