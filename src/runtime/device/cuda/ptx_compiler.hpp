#pragma once

#include <optional>
#include <string>

namespace ingot::runtime {

/// Compiles PTX as a whole program for a chip such as `sm_90a`, with the library that the driver itself uses for that.
/// Any number of threads may do so at once. Nothing if there is no such library, or if it refuses the code.
std::optional<std::string> compile_whole_program(const std::string& ptx, const std::string& chip);

} // namespace ingot::runtime
