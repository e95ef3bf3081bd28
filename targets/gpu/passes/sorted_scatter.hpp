#pragma once

#include <ingot/builder.hpp>

namespace ingot::passes {

/// What replaces a `scatter_along` that combines its updates. It sorts the targets, so that each element of the result
/// finds its own updates by a search and takes them in their order.
instruction_ref scatter_by_sorting(builder& b, instruction_ref scatter);

} // namespace ingot::passes
