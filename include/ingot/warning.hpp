#pragma once

#include <string>

namespace ingot {

/// It runs on the thread whose call has the warning, and what it throws ends that call.
using warning_handler = void (*)(const std::string& message);

/// Gives the handler before. The first one prints to standard error.
warning_handler set_warning_handler(warning_handler handler);

/// Tells the user of something that does not make the call fail.
void warn(const std::string& message);

} // namespace ingot
