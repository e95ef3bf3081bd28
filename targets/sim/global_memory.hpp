#pragma once

#include "src/runtime/device/device.hpp"
#include "targets/sim/access.hpp"

namespace ingot::sim {

/// The host's address for an access through one of a launch's arguments, or through `kernel::any_parameter`.
/// It throws unless the access is aligned and lies within that argument's own buffer.
char* access_global(const runtime::launch& work, const memory_access& what, std::int64_t parameter);

} // namespace ingot::sim
