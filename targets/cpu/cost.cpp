#include "targets/cpu/cost.hpp"

#include "src/ops/primitives.hpp"
#include "targets/codegen/index_values.hpp"

#include <algorithm>

namespace ingot::cpu {
namespace {

void collect_divisors(const expr& e, const expr& index, std::vector<expr>& divisors) {
    for (const expr_term& term : e.terms()) {
        for (const atom_ref& atom : term.factors) {
            if (atom->is_variable() || !to_expr(atom).depends_on(index))
                continue;
            if (atom->kind == atom_kind::quotient || atom->kind == atom_kind::remainder)
                divisors.push_back(atom->operands[1]);
            for (const expr& operand : atom->operands)
                collect_divisors(operand, index, divisors);
        }
    }
}

} // namespace

int count_scattered(const accesses& touched, int lanes) {
    const expr lane = codegen::index_values::lane(lanes);
    return static_cast<int>(std::ranges::count_if(touched, [&](const element_access& each) {
        // A count that depends on the lane alone is a constant vector.
        if (each.tensor->is<op::iota>() && each.offset.symbols().size() == 1)
            return false;
        return lanes > 1 && each.offset.depends_on(lane) && (each.offset - lane).depends_on(lane) &&
               codegen::lanes_per_element(each.offset, lanes) == 0;
    }));
}

std::vector<expr> divisors_of(const accesses& touched, const expr& index) {
    std::vector<expr> divisors;
    if (index.is_symbol())
        for (const element_access& each : touched)
            collect_divisors(each.offset, index, divisors);
    return divisors;
}

std::vector<expr> divisors_of(const expr& e, const expr& index) {
    std::vector<expr> divisors;
    if (index.is_symbol())
        collect_divisors(e, index, divisors);
    return divisors;
}

std::int64_t arithmetic_cost(instruction_ref ins) {
    const auto* pointwise = ins->get_operator().get_if<op::pointwise>();
    if (pointwise == nullptr)
        return ins->get_operator().is_view() || ins->is_literal() ? 0 : 1;
    switch (pointwise->kind) {
        using enum op::pointwise_kind;
    case div:
    case sqrt:
    case rsqrt:
    case exp:
        return 16;
    case log:
    case sin:
    case cos:
    case tanh:
    case erf:
        return 32;
    case pow:
    case mod:
    case fmod:
        return 128;
    default:
        return 1;
    }
}

std::int64_t arithmetic_cost(const module& body) {
    std::int64_t total = 0;
    for (instruction_ref ins : body.instructions())
        total += arithmetic_cost(ins);
    return total;
}

bool calls_functions(const module& body) {
    return std::ranges::any_of(body.instructions(), [](instruction_ref ins) { return arithmetic_cost(ins) > 1; });
}

std::int64_t cost_of_terms(const codegen::fused_kernel& source) {
    std::int64_t cost = 1;
    for (instruction_ref ins : source.body().instructions())
        cost += ins->is_return() || ins->dims() != source.domain().dims() ? 0 : arithmetic_cost(ins);
    return cost;
}

} // namespace ingot::cpu
