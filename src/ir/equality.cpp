#include <ingot/module.hpp>

#include <algorithm>

namespace ingot {
namespace {

bool is_same_step(const instruction& a, const instruction& b) {
    return a.name() == b.name() && a.get_shape() == b.get_shape() && a.get_operator() == b.get_operator() &&
           (!a.is_literal() || a.get_literal() == b.get_literal());
}

/// All but the literals in use, which count where they are used, and the return, which may be implicit.
std::vector<instruction_ref> steps_of(const module& m) {
    std::vector<instruction_ref> steps = m.instructions();
    const std::vector<instruction_ref> results = m.get_returns();
    std::erase_if(steps, [&](instruction_ref ins) {
        return ins->is_return() ||
               (ins->is_literal() && (!ins->outputs().empty() || std::ranges::find(results, ins) != results.end()));
    });
    return steps;
}

} // namespace

bool operator==(const instruction& a, const instruction& b) {
    return a.inputs_ == b.inputs_ && a.modules_ == b.modules_ && is_same_step(a, b);
}

bool operator==(const module& a, const module& b) {
    instruction_map twins;
    std::unordered_set<instruction_ref> paired_literals;
    const auto are_twins = [&](instruction_ref x, instruction_ref y) {
        if (x->is_literal() && !twins.contains(x) && is_same_step(*x, *y) && paired_literals.insert(y).second)
            twins.emplace(x, y);
        const auto found = twins.find(x);
        return found != twins.end() && found->second == y;
    };
    const auto are_equal = [&](instruction_ref x, instruction_ref y) {
        twins.emplace(x, y);
        return is_same_step(*x, *y) && std::ranges::equal(x->inputs(), y->inputs(), are_twins) &&
               std::ranges::equal(x->module_inputs(), y->module_inputs(),
                                  [](module_ref first, module_ref second) { return *first == *second; });
    };
    return std::ranges::equal(steps_of(a), steps_of(b), are_equal) &&
           std::ranges::equal(a.get_returns(), b.get_returns(), are_twins) &&
           a.get_output_names() == b.get_output_names();
}

} // namespace ingot
