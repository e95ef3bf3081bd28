#include <ingot/analysis/dominators.hpp>
#include <ingot/rewrite/iterator_for.hpp>

namespace ingot {
namespace {

using instruction_list = std::vector<instruction_ref>;

/// The graph has no cycle, so one walk is enough: an instruction's dominator is the nearest common ancestor of the
/// neighbours that come before it in `order`.
dominator_info dominators_along(const instruction_list& order,
                                const instruction_list& (instruction::*neighbours)() const) {
    dominator_info info;
    std::unordered_map<instruction_ref, std::size_t> depths{{nullptr, 0}};
    for (instruction_ref ins : order) {
        const instruction_list& before = std::invoke(neighbours, ins);
        instruction_ref common = before.empty() ? nullptr : before.front();
        for (instruction_ref other : before) {
            while (common != other && common != nullptr) {
                instruction_ref& deeper = depths.at(common) >= depths.at(other) ? common : other;
                deeper = info.immediate(deeper);
            }
        }
        depths.emplace(ins, depths.at(common) + 1);
        if (common != nullptr)
            info.ins2idom.emplace(ins, common);
    }
    return info;
}

} // namespace

instruction_ref dominator_info::immediate(instruction_ref ins) const {
    const auto found = ins2idom.find(ins);
    return found == ins2idom.end() ? nullptr : found->second;
}

bool dominator_info::strictly_dominate(instruction_ref a, instruction_ref b) const {
    for (instruction_ref above = immediate(b); above != nullptr; above = immediate(above))
        if (above == a)
            return true;
    return false;
}

dominator_info compute_dominator(const module& m) {
    m.validate();
    return dominators_along(m.instructions(), &instruction::inputs);
}

dominator_info compute_post_dominator(const module& m) {
    m.validate();
    return dominators_along(reverse_iterator_for(m), &instruction::outputs);
}

} // namespace ingot
