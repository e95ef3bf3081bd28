#pragma once

#include "targets/codegen/emitter.hpp"

namespace ingot::cpu {

inline constexpr std::int64_t cache_line_bytes = 64;

/// Asks for what the position `at` will read and write of the tensors that are as large as the domain, so that it
/// arrives from memory during other work. The position has no lanes, and may be out of range.
void prefetch_position(codegen::emitter& e, const tensor_index& at);

} // namespace ingot::cpu
