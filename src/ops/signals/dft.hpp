#pragma once

#include "src/ops/term.hpp"

namespace ingot::op {

/// The first `kept` frequencies [count, kept, 2] of rows [count, length, 1 or 2] of real or complex numbers.
term fourier_transform(builder& b, const term& rows, const expr& kept);

/// The type in which a signal is transformed. It is wider than the signal's, because sums that cancel, as a constant
/// signal's do, must come out far below the signal's own rounding.
inline element_type transform_type(element_type signal) { return size_of(signal) < 4 ? float_type : double_type; }

} // namespace ingot::op
