#include "src/ops/primitives.hpp"

#include <ingot/analysis/liveness.hpp>

#include <algorithm>
#include <ranges>

namespace ingot {

std::vector<live_range> live_ranges(const module& m) {
    const std::vector<instruction_ref> all = m.instructions();
    std::unordered_map<instruction_ref, std::size_t> positions;
    for (instruction_ref ins : all)
        positions.emplace(ins, positions.size());
    const std::vector<instruction_ref> returns = m.get_returns();
    const std::unordered_set<instruction_ref> outputs(returns.begin(), returns.end());

    std::vector<live_range> ranges;
    for (instruction_ref ins : all) {
        if (ins->type() == tuple_type)
            continue;
        const std::size_t first = positions.at(ins->is<op::get_tuple_elem>() ? ins->input(0) : ins);
        std::size_t last = outputs.contains(ins) ? all.size() - 1 : first;
        for (instruction_ref user : ins->outputs())
            last = std::max(last, positions.at(user));
        ranges.push_back({ins, first, last});
    }
    return ranges;
}

void liveness(const module& m,
              const std::function<void(instruction_ref, const std::unordered_set<instruction_ref>&)>& visit) {
    std::vector<live_range> by_start = live_ranges(m);
    std::ranges::sort(by_start, {}, &live_range::first);
    std::vector<live_range> by_end = by_start;
    std::ranges::sort(by_end, {}, &live_range::last);

    const std::vector<instruction_ref> returns = m.get_returns();
    std::unordered_set<instruction_ref> live(returns.begin(), returns.end());
    for (const live_range& range : std::views::reverse(by_start)) {
        for (; !by_end.empty() && by_end.back().last > range.first; by_end.pop_back())
            if (by_end.back().first <= range.first)
                live.insert(by_end.back().value);
        if (live.erase(range.value) != 0)
            visit(range.value, live);
    }
}

} // namespace ingot
