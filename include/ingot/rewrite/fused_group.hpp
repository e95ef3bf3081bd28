#pragma once

#include <ingot/module.hpp>

namespace ingot {

/// Replaces some instructions, in any order, by one `group` whose submodule is a copy of them and of the views that
/// they read through. Their users get a `get_tuple_elem` of it, and they are left as dead code.
///
/// A group becomes one kernel, even where fusion would rather store a value, or the compile fails and says why. Other
/// passes leave its body alone, so it keeps its types. It is an error if a path leaves the group and enters it again.
instruction_ref fuse_group(module& m, const std::vector<instruction_ref>& members);

} // namespace ingot
