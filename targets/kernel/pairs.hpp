#pragma once

#include <ingot/kernel.hpp>

/// Arithmetic on the two floats of 16 bits that a GPU's register holds. Each pair is a scalar uint32.
namespace ingot::kernel {

bool has_pair_arithmetic(const machine& target, element_type type);

// The exact result must be a float32. It is rounded to `type`, to nearest even.
value add_pairs(element_type type, const value& a, const value& b);
value multiply_pairs(element_type type, const value& a, const value& b);

/// `(x & mask) ^ flips`, as one instruction where there is one.
value mask_and_flip(const value& x, std::uint32_t mask, std::uint32_t flips);

/// Each of the four lowest nibbles of `picks`, from 0 to 7, names one of the bytes of `low` and then `high`.
value permute_bytes(const value& low, const value& high, const value& picks);

} // namespace ingot::kernel
