#pragma once

#include <ingot/builder.hpp>

namespace ingot::passes {

/// What replaces a `scatter_along` whose result can be found by atomics on integers: one that replaces, takes an
/// extreme, or adds integers. Null for any other.
instruction_ref scatter_by_atomics(builder& b, instruction_ref scatter);

} // namespace ingot::passes
