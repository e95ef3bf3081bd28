#pragma once

#include <ingot/program.hpp>

namespace ingot::verification {

/// A copy that takes the same inputs, and holds every float value and output in double. Casts still round.
/// `choose`, if it is set, gives the op that takes the place of each instruction's.
program widen(const program& p, const std::function<operation(instruction_ref)>& choose = {});

/// A copy with only primitives and views.
program decomposed(const program& p);

} // namespace ingot::verification
