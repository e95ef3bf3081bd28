// Minima and maxima. Nested clamps are flattened, so that a size which is cut again and again stays as short as it was.
#include "src/base/expr_arithmetic.hpp"

#include <algorithm>

namespace ingot {
namespace {

bool provably_ordered(const expr& a, const expr& b) {
    if (const auto known = ordered_by_range(a, b))
        return *known;
    return is_modest(a) && is_modest(b) && is_nonnegative(b - a);
}

/// True if `winner` is the extreme of the two for all values.
bool prevails(atom_kind kind, const expr& winner, const expr& loser) {
    return kind == atom_kind::minimum ? provably_ordered(winner, loser) : provably_ordered(loser, winner);
}

/// `nested` without the operand that `other` makes needless: beside 0, `max(n - 1, 0) - 1` may as well be `n - 2`.
std::optional<expr> without_needless_operand(atom_kind kind, const expr& nested, const expr& other) {
    const atom_ref inner = is_modest(nested) ? as_atom(nested - nested.offset()) : nullptr;
    if (inner == nullptr || inner->kind != kind || !is_modest(inner->operands[0]) || !is_modest(inner->operands[1]))
        return std::nullopt;
    for (const std::size_t i : {0U, 1U})
        if (prevails(kind, other, inner->operands[i] + nested.offset()))
            return inner->operands[1 - i] + nested.offset();
    return std::nullopt;
}

expr extreme(atom_kind kind, const expr& a, const expr& b) {
    if (prevails(kind, a, b))
        return a;
    if (prevails(kind, b, a))
        return b;
    if (const auto rest = without_needless_operand(kind, a, b))
        return extreme(kind, *rest, b);
    if (const auto rest = without_needless_operand(kind, b, a))
        return extreme(kind, a, *rest);
    const auto pick = [&](std::int64_t x, std::int64_t y) {
        return kind == atom_kind::minimum ? std::min(x, y) : std::max(x, y);
    };
    return make_atom(kind, compare(a, b) > 0 ? std::vector{a, b} : std::vector{b, a},
                     {pick(a.range().low, b.range().low), pick(a.range().high, b.range().high)});
}

bool is_one(const expr_term& term, atom_kind kind) { return term.factors.size() == 1 && term.factors[0]->kind == kind; }

/// `min(p, q) + max(p + k, q + k)` is `p + q + k`.
std::optional<expr> sum_of_both(const expr_atom& least, const expr_atom& most) {
    const auto modest = [](const expr& operand) { return is_modest(operand); };
    if (least.name_bits != most.name_bits || !std::ranges::all_of(least.operands, modest) ||
        !std::ranges::all_of(most.operands, modest))
        return std::nullopt;
    for (const std::size_t i : {0U, 1U})
        if (most.operands[i] - least.operands[0] == most.operands[1 - i] - least.operands[1])
            return least.operands[1] + most.operands[i];
    return std::nullopt;
}

} // namespace

expr min(const expr& a, const expr& b) { return extreme(atom_kind::minimum, a, b); }
expr max(const expr& a, const expr& b) { return extreme(atom_kind::maximum, a, b); }

expr join_extremes(const expr& sum) {
    for (const expr_term& least : sum.terms()) {
        if (!is_one(least, atom_kind::minimum) || !is_modest(least.coefficient))
            continue;
        for (const expr_term& most : sum.terms()) {
            if (!is_one(most, atom_kind::maximum) || most.coefficient != least.coefficient)
                continue;
            if (const std::optional<expr> joined = sum_of_both(*least.factors[0], *most.factors[0])) {
                std::vector<expr_term> others;
                std::ranges::copy_if(sum.terms(), std::back_inserter(others),
                                     [&](const expr_term& term) { return &term != &least && &term != &most; });
                return join_extremes(expr_sum::make(std::move(others), sum.offset())) + *joined * least.coefficient;
            }
        }
    }
    return sum;
}

} // namespace ingot
