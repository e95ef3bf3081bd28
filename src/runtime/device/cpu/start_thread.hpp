#pragma once

#include <functional>
#include <system_error>

namespace ingot::runtime {

/// Starts a detached thread with a large stack. The caller's signals must reach the caller's threads, so it takes only
/// those of faults and profilers.
std::error_code start_thread(std::function<void()> work);

} // namespace ingot::runtime
