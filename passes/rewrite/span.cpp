#include "passes/rewrite/span.hpp"

#include <ingot/rewrite/iterator_for.hpp>

namespace ingot {

std::vector<instruction_ref> span_of(const std::vector<instruction_ref>& members) {
    std::unordered_set<instruction_ref> unseen;
    for (instruction_ref ins : members) {
        if (ins == nullptr || !members.front()->get_module().has_instruction(ins))
            fail("the members of a subgraph must be instructions of one module");
        if (ins->is_parameter() || ins->is_return())
            fail(ins->describe(), " computes nothing, so it cannot be a member of a subgraph");
        if (!ins->is_literal())
            unseen.insert(ins);
    }
    if (unseen.empty())
        fail("a subgraph needs at least one op");

    // The search spreads both ways from one member, so its time does not grow with the module.
    instruction_ref first = *unseen.begin();
    instruction_ref last = first;
    const module& m = first->get_module();
    unseen.erase(first);
    for (instruction_ref left = first, right = last; !unseen.empty();) {
        left = left == m.begin() ? left : std::prev(left);
        right = right == m.end() ? right : std::next(right);
        if (unseen.erase(left) != 0)
            first = left;
        if (unseen.erase(right) != 0)
            last = right;
    }
    const instruction_range span{first, std::next(last)};
    return {span.begin(), span.end()};
}

} // namespace ingot
