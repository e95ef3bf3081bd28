#pragma once

#include "src/runtime/program/executable_impl.hpp"
#include "src/runtime/program/loaded_program.hpp"

namespace ingot::runtime {

/// A session that runs a host program. `owner` keeps `loaded` alive.
std::unique_ptr<session_impl> make_device_session(std::shared_ptr<const executable_impl> owner,
                                                  const loaded_program& loaded);

} // namespace ingot::runtime
