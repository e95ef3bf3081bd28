#include "targets/cpu/passes/split_extremes.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/builder.hpp>

namespace ingot::passes {
namespace {

/// Each row ends with a reduction across the lanes, which must be a small part of its work.
constexpr std::int64_t shortest_row = 128;

bool gains_from_rows(instruction_ref ins) {
    const auto* reduce = ins->get_operator().get_if<op::reduce>();
    if (reduce == nullptr || (reduce->kind != op::reduce_kind::min && reduce->kind != op::reduce_kind::max))
        return false;
    const std::vector<expr>& dims = ins->input(0)->dims();
    return ins->get_shape().element_count() == 1 && dims.size() > 1 && product(dims) != dims.back() &&
           proved(less_equal(shortest_row, dims.back()));
}

} // namespace

void split_extremes::apply(module& m) {
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        if (!gains_from_rows(ins))
            continue;
        builder b{m, ins};
        instruction_ref rows = b.add(op::reduce{ins->as<op::reduce>().kind, {-1}}, ins->input(0));
        m.replace_instruction(ins, operation{ins->get_operator()}, rows);
    }
}

} // namespace ingot::passes
