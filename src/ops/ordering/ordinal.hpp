#pragma once

#include "src/ops/term.hpp"

namespace ingot::op {

/// An int32, or for a double an int64, that orders as sorts order the float: both zeros are equal, and any NaN is the
/// largest.
inline term ordinal_of(const term& x) {
    const bool is_double = x.type() == double_type;
    const term wide = is_double ? x : x.to(float_type);
    const term bits = wide.then(make_op("bit_cast", {{"target_type", is_double ? int64_type : int32_type}}));
    const double limit = is_double ? 0x1p63 : 0x1p31;
    return where(equal(wide, wide), where(bits < 0, -limit - bits, bits), limit - 1024);
}

} // namespace ingot::op
