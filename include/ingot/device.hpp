#pragma once

#include <ingot/argument.hpp>

namespace ingot {

/// Prints `cpu`, `cuda:0`, `hip:1`, ...
std::ostream& operator<<(std::ostream& out, const device_id& where);

/// An uninitialised row-major tensor. A GPU that is absent is an error.
argument allocate(const shape& s, device_id where = {});

/// A row-major copy of a host tensor on that device.
argument to_device(const argument& host, device_id where);

/// A row-major host tensor with the same elements, read after the work on the default stream.
/// The result of `argument::from_device` does not know its GPU, so it takes `session::to_host`.
argument to_host(const argument& tensor);

} // namespace ingot
