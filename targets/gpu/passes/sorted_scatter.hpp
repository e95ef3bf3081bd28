#pragma once

#include <ingot/builder.hpp>

namespace ingot::passes {

/// What a `scatter_along` gives, from ops that write no element twice. It sorts the targets, so that each element of
/// the result finds its own updates by a search and takes them in their order. That needs no atomics.
instruction_ref scatter_by_sorting(builder& b, instruction_ref scatter);

} // namespace ingot::passes
