#pragma once

#include <ingot/module.hpp>

namespace ingot::passes {

/// Gives a straight module the form that code generation takes, whichever passes have run, or says which one it lacks.
///
/// - Each op that no pass has fused becomes a kernel, with the views that it reads through.
/// - Each result of a kernel has one `get_tuple_elem`, even if nothing uses that.
/// - Outputs are row-major, and the parts of a concat that has no kernel have one layout.
/// - A user's own kernel reads and writes whole, row-major buffers.
void complete_kernels(module& m);

} // namespace ingot::passes
