#pragma once

#include "src/runtime/program/executable_impl.hpp"
#include "src/runtime/program/loaded_program.hpp"

namespace ingot::runtime {

/// A session for a program that has control steps. `owner` keeps `loaded` alive.
std::unique_ptr<session_impl> make_staged_session(std::shared_ptr<const executable_impl> owner,
                                                  const loaded_program& loaded);

} // namespace ingot::runtime
