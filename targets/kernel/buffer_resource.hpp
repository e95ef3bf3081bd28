#pragma once

#include "targets/kernel/kernel.hpp"

namespace ingot::kernel {

inline constexpr std::int64_t buffer_resource_bytes = std::int64_t{1} << 31;

/// On AMD, the descriptor through which buffer instructions reach that many bytes from `base` on, which is the same in
/// all lanes. Only intrinsics can use it.
buffer buffer_resource(const buffer& base);

} // namespace ingot::kernel
