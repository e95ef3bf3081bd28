#pragma once

#include "options.hpp"

/// The flags that edit and watch the passes.
namespace ingot::driver {

/// Gives `settings` the target's passes less those of `--disable-pass`, if there are any.
void disable_passes(compile_options& settings, const options& given);

/// For `--trace-passes` and `--time-passes`: runs the passes, and prints as it goes. Otherwise it does nothing.
void watch_passes(const options& given, std::ostream& out);

} // namespace ingot::driver
