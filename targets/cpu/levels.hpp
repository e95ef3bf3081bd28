#pragma once

#include <ingot/kernel.hpp>

namespace ingot::cpu {

/// The levels of the architecture that code can be made for, so that a saved file runs on other processors.
std::vector<std::string> level_names();

/// An empty name is this very processor.
kernel::machine describe_level(std::string_view name);

} // namespace ingot::cpu
