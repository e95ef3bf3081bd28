#pragma once

#include <ingot/program.hpp>

namespace ingot {

/// If an axis or a rank of the program arrives with the call: an executable that compiles it for each that it meets.
std::optional<executable> compile_at_call(const program& p, const target& t, const compile_options& options);

} // namespace ingot
