#include "passes/simplify/refine_log_sums.hpp"

#include "passes/analysis/paired_reductions.hpp"
#include "src/ops/building.hpp"

namespace ingot::passes {
namespace {

using enum op::pointwise_kind;

bool is_narrow(instruction_ref x) {
    return size_of(x->type()) < 4 || (x->is<op::convert>() && size_of(x->input(0)->type()) < 4);
}

void refine(module& m, instruction_ref logarithm) {
    builder b{m, logarithm};
    instruction_ref sum = logarithm->input(0);
    instruction_ref terms = sum->input(0);
    instruction_ref is_below = b.add(op::pointwise{less}, terms->input(0)->inputs());
    instruction_ref rest = b.add(sum->get_operator(), op::apply(b, where, is_below, terms, b.scalar_like(terms, 0)));
    instruction_ref lost = op::apply(b, sub, rest, op::apply(b, sub, sum, b.scalar_like(sum, 1)));
    // Where several elements are the largest, the two sums differ by a whole number, and nothing is lost.
    instruction_ref is_rounding = op::apply(b, less, op::apply(b, abs, lost), b.scalar_like(sum, 0.25));
    instruction_ref correction = op::apply(b, where, is_rounding, op::apply(b, div, lost, sum), b.scalar_like(sum, 0));
    instruction_ref plain = op::apply(b, log, sum);
    m.replace_instruction(logarithm, op::apply(b, add, plain, correction));
}

} // namespace

void refine_log_sums::apply(module& m) {
    m.ensure_return();
    for (instruction_ref maximum : m.instructions()) {
        instruction_ref sum = find_exp_sum(maximum);
        if (sum == nullptr || is_narrow(maximum->input(0)) || find_exp_rest(maximum) != nullptr)
            continue;
        for (instruction_ref user : std::vector(sum->outputs()))
            if (user->name() == "log")
                refine(m, user);
    }
}

} // namespace ingot::passes
