#pragma once

#include <ingot/program.hpp>

namespace ingot {

/// For each input whose values end up as indices, the largest that is safe.
std::map<std::string, expr> index_limits_of(const program& p);

} // namespace ingot
