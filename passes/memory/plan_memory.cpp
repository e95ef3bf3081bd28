#include "passes/memory/plan_memory.hpp"

#include "passes/memory/side_by_side.hpp"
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
    /// The last kernel that could run beside one that uses it.
    std::size_t last_beside = 0;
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

void find_last_beside(const module& m, std::vector<lifetime>& buffers) {
    const buffer_map owners{m};
    const std::vector<std::size_t> beside = last_kernels_beside(m);
    std::unordered_map<instruction_ref, std::size_t> last;
    std::size_t position = 0;
    for (instruction_ref ins : m.instructions()) {
        for (instruction_ref input : ins->inputs()) {
            std::size_t& known = last[owners.owner_of(input)];
            known = std::max(known, beside[position]);
        }
        ++position;
    }
    for (lifetime& buffer : buffers)
        buffer.last_beside = std::max(buffer.last, last[buffer.owner]);
}

struct memory_plan {
    std::unordered_map<instruction_ref, std::size_t> places;
    double bytes = 0;
};

memory_plan fill_slots(std::vector<lifetime> buffers) {
    // Where very many buffers are alive at once, each tries only the first and the newest slots.
    constexpr std::size_t tries = 64;
    std::ranges::sort(buffers, {}, [](const lifetime& it) { return std::pair{-it.bytes, it.first}; });
    std::vector<slot> slots;
    memory_plan plan;
    for (const lifetime& buffer : buffers) {
        const std::size_t slots_before = slots.size();
        std::size_t number = 0;
        while (!(number < slots.size() ? slots[number] : slots.emplace_back()).try_add(buffer))
            number = number == tries && slots.size() > 2 * tries ? slots.size() - tries : number + 1;
        plan.places[buffer.owner] = number;
        plan.bytes += slots.size() > slots_before ? static_cast<double>(buffer.bytes) : 0;
    }
    return plan;
}

} // namespace

std::unordered_map<instruction_ref, std::size_t> plan_memory(const module& m, bool for_branches) {
    std::vector<lifetime> buffers = lifetimes_in(m);
    memory_plan least = fill_slots(buffers);
    if (!for_branches)
        return std::move(least.places);

    // Only small kernels gain from running side by side.
    constexpr std::int64_t small = 1 << 20;
    find_last_beside(m, buffers);
    for (const std::int64_t most : {small, small / 4, small / 16}) {
        std::vector<lifetime> longer = buffers;
        for (lifetime& buffer : longer)
            if (buffer.bytes <= most && buffer.owner->get_shape().element_count().is_constant())
                buffer.last = buffer.last_beside;
        if (memory_plan apart = fill_slots(std::move(longer));
            apart.bytes <= least.bytes + std::max<double>(least.bytes / 8, small))
            return std::move(apart.places);
    }
    return std::move(least.places);
}

} // namespace ingot
