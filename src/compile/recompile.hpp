#pragma once

#include <ingot/program.hpp>

namespace ingot {

/// Lets `exe`, which was just compiled from `p` and is not shared yet, compile again for the calls that break the
/// program's assumptions. It cannot if the program was edited, since a new import would lack the edits.
void attach_recompiler(const executable& exe, const program& p, const target& t, const compile_options& options);

/// The options for a compile that happens after `program::compile` has returned: they refer to nothing of its caller's.
compile_options options_for_later(compile_options options);

} // namespace ingot
