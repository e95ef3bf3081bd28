#include "passes/plan_memory.hpp"

#include "passes/graph_facts.hpp"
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
    std::unordered_map<instruction_ref, std::size_t> slots;
    std::unordered_map<instruction_ref, std::size_t> reads_left;
    slot_pool pool;
    for (instruction_ref kernel : m.instructions()) {
        if (!kernel->is<op::fused>())
            continue;
        std::vector<instruction_ref> results = kernel->outputs();
        std::ranges::sort(results, {}, [](instruction_ref result) { return result->as<op::get_tuple_elem>().index; });
        for (instruction_ref result : results) {
            if (std::ranges::any_of(result->outputs(), &instruction::is_return))
                continue;
            slots[result] = pool.take(typical_value(result->get_shape().element_count() * size_of(result->type())));
            reads_left[result] = result->outputs().size();
        }
        for (instruction_ref input : kernel->inputs())
            if (slots.contains(input) && --reads_left.at(input) == 0)
                pool.give_back(slots.at(input));
    }
    return slots;
}

} // namespace ingot
