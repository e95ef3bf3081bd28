#include "src/runtime/cpu/parallel.hpp"

#include <future>

namespace ingot::runtime {

void parallel_ranges(std::int64_t count, const std::function<void(std::int64_t, std::int64_t)>& body) {
    std::future<void> first_half;
    if (count > 1)
        first_half = std::async(std::launch::async, body, 0, count / 2);
    if (count > 0)
        body(count / 2, count);
    if (first_half.valid())
        first_half.get();
}

void parallel_long_ranges(std::int64_t count, const std::function<void(std::int64_t, std::int64_t)>& body) {
    parallel_ranges(count, body);
}

} // namespace ingot::runtime
