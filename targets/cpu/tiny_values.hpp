#pragma once

#include "targets/cpu/loops.hpp"

namespace ingot::cpu {

/// Whether any of the `length` bf16 from each of `lines` on is below 2^-56 in magnitude, but not zero. Products of all
/// other numbers are multiples of 2^-126, and so are their sums: `vdpbf16ps` then has nothing to flush.
kernel::value has_tiny_values(codegen::emitter& e, std::span<const kernel::buffer> lines, const expr& length);

} // namespace ingot::cpu
