#include "src/runtime/memory/memory_pool.hpp"

#include <algorithm>
#include <bit>

namespace ingot::runtime {

memory_pool::block memory_pool::take(std::size_t bytes) {
    // Four sizes to each doubling, so that a value which grows with every iteration seldom needs a new block.
    const std::size_t step = std::max(std::bit_floor(bytes) / 4, device::allocation_alignment);
    const std::size_t size = (std::max<std::size_t>(bytes, 1) + step - 1) / step * step;
    std::vector<entry>& blocks = by_size_[size];
    auto found = std::ranges::find(blocks, 1, [](const entry& it) { return it.data.use_count(); });
    if (found == blocks.end())
        found = blocks.insert(found, {device_->allocate(size)});
    found->was_taken = true;
    return {found->data, size};
}

char* memory_pool::take_any(std::size_t bytes) {
    auto found = by_size_.lower_bound(bytes);
    if (found == by_size_.end())
        found = by_size_.emplace(bytes, std::vector<entry>{{device_->allocate(bytes)}}).first;
    return found->second.front().data.get();
}

void memory_pool::trim(fence& last_call) {
    constexpr std::size_t tolerated = std::size_t{64} << 20U;
    std::size_t taken = 0;
    std::size_t idle = 0;
    for (const auto& [size, blocks] : by_size_)
        for (const entry& it : blocks)
            (it.was_taken ? taken : idle) += size;
    const bool frees = idle > tolerated + (2 * taken);
    if (frees)
        last_call.wait();
    for (auto& [size, blocks] : by_size_) {
        std::erase_if(blocks, [&](const entry& it) { return frees && !it.was_taken; });
        for (entry& it : blocks)
            it.was_taken = false;
    }
}

} // namespace ingot::runtime
