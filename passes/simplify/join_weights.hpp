#pragma once

#include <ingot/builder.hpp>

namespace ingot::passes {

/// The concat of `parts` along `axis`, computed from concats of the literals that they are made of, so that quantised
/// weights stay codes. Null if the parts are not all made in one way, or if that would copy a literal that is still
/// needed.
instruction_ref join_weights(builder& b, const std::vector<instruction_ref>& parts, std::size_t axis);

} // namespace ingot::passes
