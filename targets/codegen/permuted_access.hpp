#pragma once

#include "targets/codegen/index_values.hpp"

/// A processor's gathers and scatters take several cycles for each lane. Where the lanes' elements lie close together,
/// whole vectors and a permutation take their place. On a GPU these are plain gathers and scatters.
namespace ingot::codegen {

/// The distance between the lanes' elements, if it is a small constant other than 0 and 1; else 0.
int short_stride(const expr& offset, int lanes);

/// The elements at `offset` of a buffer that has `size`. The mask is undefined, or has as many lanes as the result.
kernel::value load_scattered(index_values& indices, const kernel::buffer& memory, const expr& size, const expr& offset,
                             int lanes, const kernel::value& mask);
void store_scattered(index_values& indices, const kernel::buffer& memory, const expr& offset, const kernel::value& x,
                     const kernel::value& mask);

} // namespace ingot::codegen
