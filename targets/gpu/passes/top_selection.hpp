#pragma once

#include <ingot/builder.hpp>

namespace ingot::passes {

/// For a `topk_indices` of few elements from long rows: the same positions, from three far shorter ones. Else null.
instruction_ref select_by_groups(builder& b, instruction_ref top);

} // namespace ingot::passes
