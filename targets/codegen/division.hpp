#pragma once

#include <ingot/kernel.hpp>

#include <ingot/expr.hpp>

/// Division by a size that the host knows at the call, with no divide instruction.
namespace ingot::codegen {

struct division {
    /// Rounded down.
    kernel::value quotient;
    kernel::value remainder;
};

/// What the host passes beside a positive divisor, for dividends of `type`: int32 or int64.
expr multiplier_for(const expr& divisor, element_type type);

/// Divides an int32 that is not negative, or an int64 from 0 to below 2^62. `multiplier` is an int64.
division divide_natural(const kernel::value& dividend, const kernel::value& divisor, const kernel::value& multiplier);
/// The same for dividends of either sign.
division divide_signed(const kernel::value& dividend, const kernel::value& divisor, const kernel::value& multiplier);

} // namespace ingot::codegen
