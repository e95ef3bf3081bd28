#pragma once

#include <cstdint>
#include <functional>

namespace ingot::runtime {

/// Covers 0 to `count` with calls of `body(begin, end)` on the cores that this process may use, and waits for them.
/// A count of 1 stays on the calling thread. If calls throw, one of their exceptions is thrown here.
void parallel_ranges(std::int64_t count, const std::function<void(std::int64_t begin, std::int64_t end)>& body);
/// The same with few and long ranges, for items of equal cost that are cheaper together, as the blocks of a product
/// are. Every thread still gets work, and several ranges if there are many items, so that a slow thread can be
/// relieved.
void parallel_long_ranges(std::int64_t count, const std::function<void(std::int64_t begin, std::int64_t end)>& body);

} // namespace ingot::runtime
