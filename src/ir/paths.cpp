#include <ingot/module.hpp>

namespace ingot {
namespace {

using instruction_set = std::unordered_set<instruction_ref>;

/// What can be reached from `start` through `neighbours`, and `start` itself, as far as `may_enter` allows.
instruction_set spread(instruction_ref start, const std::vector<instruction_ref>& (instruction::*neighbours)() const,
                       const std::function<bool(instruction_ref)>& may_enter) {
    instruction_set reached;
    for (std::vector pending{start}; !pending.empty();) {
        instruction_ref ins = pending.back();
        pending.pop_back();
        if (!may_enter(ins) || !reached.insert(ins).second)
            continue;
        const std::vector<instruction_ref>& next = std::invoke(neighbours, ins);
        pending.insert(pending.end(), next.begin(), next.end());
    }
    return reached;
}

void expect_in(const_module_ref m, instruction_ref start, instruction_ref end) {
    if (m != nullptr && (!m->has_instruction(start) || !m->has_instruction(end)))
        fail("both ends of a path must be in the module '", m->name(), "'");
}

} // namespace

bool reaches(instruction_ref start, instruction_ref end, const_module_ref m) {
    expect_in(m, start, end);
    bool found = false;
    spread(end, &instruction::inputs, [&](instruction_ref ins) {
        found = found || ins == start;
        return !found;
    });
    return found;
}

instruction_set find_instructions_between(instruction_ref start, instruction_ref end, const_module_ref m) {
    expect_in(m, start, end);
    const instruction_set sources = spread(end, &instruction::inputs, [](instruction_ref) { return true; });
    return spread(start, &instruction::outputs, [&](instruction_ref ins) { return sources.contains(ins); });
}

} // namespace ingot
