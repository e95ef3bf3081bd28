#pragma once

#include "src/quantize/gptq.hpp"
#include "src/quantize/weight_codes.hpp"

namespace ingot::quantizing {

/// In uint4, with a zero point and a scale of `scale_type` for each `group` neighbours in a row, an even number.
/// The codes come packed, as `op::unpack` takes them.
weight_codes codes_by_group(const stored_weights& weights, std::size_t group, element_type scale_type,
                            const rounding_plan& plan);

} // namespace ingot::quantizing
