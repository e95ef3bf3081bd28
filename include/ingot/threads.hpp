#pragma once

#include <cstdint>

namespace ingot {

/// Sets how many threads, the calling one included, share a CPU kernel, a compile or a load. It holds for the whole
/// process and those that it forks, and may be called at any time. An error unless `count` is from 1 to 4,096.
void set_threads(std::int64_t count);

/// What `set_threads` has set, else `INGOT_NUM_THREADS`, else the number of cores that the process may use.
int get_threads();

} // namespace ingot
