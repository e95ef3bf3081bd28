#include "src/base/expr_table.hpp"

#include "src/base/expr_arithmetic.hpp"

namespace ingot {

expr_table::id expr_table::add(const expr& e) {
    if (const auto found = ids_.find(e); found != ids_.end())
        return found->second;
    node made{e, as_atom(e)};
    if (!made.atom) {
        for (const expr_term& term : e.terms())
            for (const atom_ref& factor : term.factors)
                made.parts.push_back(add(to_expr(factor)));
    } else if (!made.atom->is_variable()) {
        for (const expr& operand : made.atom->operands)
            made.parts.push_back(add(operand));
    }
    nodes_.push_back(std::move(made));
    constants_.push_back(e.is_constant() ? std::optional{e.offset()} : std::nullopt);
    return ids_[e] = static_cast<id>(nodes_.size() - 1);
}

std::int64_t expr_table::values::evaluate(id which) {
    const node& it = table_->nodes_[which];
    const auto part = [&](std::size_t i) { return (*this)[it.parts[i]]; };
    if (it.atom)
        return it.atom->is_variable() ? look_up(*sizes_, it.atom->name) : apply_atom(it.atom->kind, part);
    std::int64_t total = it.whole.offset();
    std::size_t next = 0;
    for (const expr_term& term : it.whole.terms()) {
        std::int64_t factors = term.coefficient;
        for (std::size_t i = 0; i < term.factors.size(); ++i)
            factors = checked_multiply(factors, part(next++));
        total = checked_add(total, factors);
    }
    return total;
}

} // namespace ingot
