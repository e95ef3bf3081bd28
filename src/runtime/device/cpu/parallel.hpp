#pragma once

#include <cstdint>
#include <functional>

namespace ingot::runtime {

using range_body = std::function<void(std::int64_t begin, std::int64_t end)>;

/// Covers 0 to `count` with calls of `body` on `get_threads()` threads, each with a large stack, and waits for them.
/// A count of 1 stays on the calling thread. After an exception or an interrupt no more calls begin, and it is thrown
/// here.
void parallel_ranges(std::int64_t count, const range_body& body);
/// The same with few and long ranges, for items of equal cost that are cheaper together, as the blocks of a product
/// are. Every thread still gets work, and several ranges if there are many items, so that a slow thread can be
/// relieved.
void parallel_long_ranges(std::int64_t count, const range_body& body);

} // namespace ingot::runtime
