#include "passes/memory/plan_memory.hpp"

#include "passes/memory/storage.hpp"

#include <ingot/analysis/liveness.hpp>

#include <algorithm>
#include <map>

namespace ingot {
namespace {

/// The instructions from a buffer's first write to its last read.
struct lifetime {
    instruction_ref owner = nullptr;
    std::int64_t bytes = 0;
    std::size_t first = 0;
    std::size_t last = 0;
};

class slot {
public:
    bool try_add(const lifetime& buffer) {
        const auto next = taken_.lower_bound(buffer.first);
        if (next != taken_.end() && next->second <= buffer.last)
            return false;
        taken_.emplace_hint(next, buffer.last, buffer.first);
        return true;
    }

private:
    /// From the end of each lifetime to its start.
    std::map<std::size_t, std::size_t> taken_;
};

std::vector<lifetime> lifetimes_in(const module& m) {
    const buffer_map buffers{m};
    std::vector<lifetime> all;
    std::unordered_map<instruction_ref, std::size_t> numbers;
    for (const live_range& range : live_ranges(m)) {
        instruction_ref owner = buffers.owner_of(range.value);
        if (is_kernel_result(range.value) && !is_returned(owner) && numbers.try_emplace(owner, all.size()).second)
            all.push_back(
                {owner, typical_value(owner->get_shape().element_count() * size_of(owner->type())), range.first});
        if (const auto found = numbers.find(owner); found != numbers.end()) {
            lifetime& buffer = all[found->second];
            buffer.first = std::min(buffer.first, range.first);
            buffer.last = std::max(buffer.last, range.last);
        }
    }
    return all;
}

} // namespace

std::unordered_map<instruction_ref, std::size_t> plan_memory(const module& m) {
    // Where very many buffers are alive at once, each tries only the first and the newest slots.
    constexpr std::size_t tries = 64;
    std::vector<lifetime> buffers = lifetimes_in(m);
    std::ranges::sort(buffers, {}, [](const lifetime& it) { return std::pair{-it.bytes, it.first}; });
    std::vector<slot> slots;
    std::unordered_map<instruction_ref, std::size_t> places;
    for (const lifetime& buffer : buffers) {
        std::size_t number = 0;
        while (!(number < slots.size() ? slots[number] : slots.emplace_back()).try_add(buffer))
            number = number == tries && slots.size() > 2 * tries ? slots.size() - tries : number + 1;
        places[buffer.owner] = number;
    }
    return places;
}

} // namespace ingot
