#pragma once

#include <ingot/executable.hpp>
#include <ingot/module.hpp>

namespace ingot::ref {

/// An executable that evaluates a copy of `m` op by op, with no pass.
executable make_executable(const module& m, std::map<std::string, std::string> metadata,
                           std::vector<tie_info> ties = {});

} // namespace ingot::ref
