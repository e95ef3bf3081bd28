#pragma once

#include <ingot/builder.hpp>

namespace ingot::passes {

/// What replaces a `scatter_along` that adds floats, where sorting its targets would cost more. Else null.
///
/// A first pass of atomics finds each element's largest update. A second adds the updates as int64, in units of at
/// most 2^-29 of that. So the result does not depend on their order, and is nearer to the exact sum than a float32's.
instruction_ref scatter_in_fixed_point(builder& b, instruction_ref scatter);

} // namespace ingot::passes
