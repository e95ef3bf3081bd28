#pragma once

#include <ingot/kernel.hpp>

/// The gates of the two kinds of GELU, for float32. With the 1 added they need no care near 0, and so cost a GPU about
/// half as much. docs/numerics.md gives the errors.
namespace ingot::kernel {

value quick_one_plus_erf(const value& x);
value quick_one_plus_tanh(const value& x);

} // namespace ingot::kernel
