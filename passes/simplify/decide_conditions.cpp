#include "passes/simplify/decide_conditions.hpp"

#include "passes/analysis/graph_facts.hpp"

#include <ingot/analysis/sizes.hpp>
#include <ingot/builder.hpp>

namespace ingot::passes {

void decide_conditions::apply(module& m) {
    m.ensure_return();
    const std::unordered_map<instruction_ref, value_bounds> known = compute_value_bounds(m);
    std::vector<instruction_ref> conditions = m.instructions();
    std::erase_if(conditions, [&](instruction_ref ins) {
        return !known.contains(ins) || ins->type() != bool_type || uniform_value(ins);
    });
    for (instruction_ref ins : conditions) {
        builder b{m, ins};
        m.replace_instruction(ins, b.scalar_like(ins, static_cast<double>(known.at(ins).low.constant())));
    }
}

} // namespace ingot::passes
