#include "passes/plan_memory.hpp"

#include "passes/storage.hpp"
#include "src/ops/primitives.hpp"

#include <algorithm>

namespace ingot {
namespace {

/// Slots that are free, by their typical size.
class slot_pool {
public:
    /// The smallest free slot that is large enough, else the largest, which then grows.
    std::size_t take(std::int64_t bytes) {
        if (free_.empty()) {
            sizes_.push_back(bytes);
            return sizes_.size() - 1;
        }
        auto best = free_.lower_bound(bytes);
        if (best == free_.end())
            --best;
        const std::size_t slot = best->second;
        free_.erase(best);
        sizes_[slot] = std::max(sizes_[slot], bytes);
        return slot;
    }

    void give_back(std::size_t slot) { free_.emplace(sizes_[slot], slot); }

private:
    std::vector<std::int64_t> sizes_;
    std::multimap<std::int64_t, std::size_t> free_;
};

} // namespace

std::unordered_map<instruction_ref, std::size_t> plan_memory(const module& m) {
    const buffer_map buffers{m};
    std::vector<instruction_ref> kernels = m.instructions();
    std::erase_if(kernels, [](instruction_ref ins) { return !ins->is<op::fused>(); });
    std::unordered_map<instruction_ref, std::size_t> reads_left;
    for (instruction_ref kernel : kernels)
        for (instruction_ref input : kernel->inputs())
            ++reads_left[buffers.owner_of(input)];

    std::unordered_map<instruction_ref, std::size_t> slots;
    slot_pool pool;
    for (instruction_ref kernel : kernels) {
        for (instruction_ref result : results_of(kernel))
            if (instruction_ref owner = buffers.owner_of(result); !is_returned(owner) && !slots.contains(owner))
                slots[owner] = pool.take(typical_value(owner->get_shape().element_count() * size_of(owner->type())));
        for (instruction_ref input : kernel->inputs())
            if (instruction_ref owner = buffers.owner_of(input); slots.contains(owner) && --reads_left.at(owner) == 0)
                pool.give_back(slots.at(owner));
    }
    return slots;
}

} // namespace ingot
