#pragma once

#include "targets/codegen/backend.hpp"

namespace ingot::cpu {

/// A window is summed in its own type and in one run, so it must be short to be accurate.
inline constexpr std::int64_t most_window_terms = 2048;

/// True for the reductions that the generator below takes: short rows of a fixed length, with results only for rows.
bool reduces_windows(const codegen::fused_kernel& source);

/// For pooling, and for depthwise and direct convolutions. The lanes lie across neighbouring rows. Rows that read the
/// same elements, as those of a group's filters do, share one walk over the window.
expr generate_window_reduce(codegen::emitter& e);

} // namespace ingot::cpu
