#pragma once

#include <ingot/kernel.hpp>

/// NVIDIA's quick ways between float32 and integers of 8 bits. Its plain conversions run at an eighth of the rate of an
/// addition, which would bound the epilogue of an int8 product. `convert` builds on these.
namespace ingot::kernel {

/// True if `x` is a vector of whole pairs, and the chip has the instructions for going to or from `type`.
bool has_byte_instructions(const value& x, element_type type);

/// float32 as int8 or uint8: truncated and saturated, with 0 for NaN.
value encode_bytes(const value& x, element_type type);
/// int8 or uint8 as float32.
value decode_bytes(const value& x);

} // namespace ingot::kernel
