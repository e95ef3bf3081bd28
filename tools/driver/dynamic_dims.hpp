#pragma once

#include <string>

namespace ingot::driver {

/// True for MIGraphX's notation of ranges: `{min:1, max:8}`, or a list of those and sizes such as `[{min:1, max:8},
/// 3]`.
bool is_range_notation(std::string_view word);
/// The lowest and highest size of each dimension in it, as `1 8 3 3`. One compile serves all, so `optimals` are
/// dropped.
std::string ends_of_ranges(const std::string& flag, const std::string& notation);

} // namespace ingot::driver
