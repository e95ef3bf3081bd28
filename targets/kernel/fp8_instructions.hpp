#pragma once

#include <ingot/kernel.hpp>

/// The GPUs' instructions that convert two FP8 numbers at a time. `convert` builds on them.
namespace ingot::kernel {

/// NVIDIA has them for e4m3fn and e5m2 from sm_89 on, as have gfx950 and gfx12. gfx942 has them for the fnuz types.
bool has_fp8_instructions(const machine& target, element_type type);

/// FP8 as float32.
value decode_fp8(const value& x);
/// float32 as FP8, rounded to nearest even and saturated. NaN stays NaN, of any sign.
value encode_fp8(const value& x, element_type type);

} // namespace ingot::kernel
