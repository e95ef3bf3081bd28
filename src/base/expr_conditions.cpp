// Comparisons, minima, maxima and selections, and the proofs that decide them.
#include "src/base/expr_node.hpp"

#include <algorithm>

namespace ingot {
namespace {

constexpr interval truth{0, 1};

/// Proofs build expressions from the numbers in the one that they examine. They leave out numbers above this, which
/// stand for "no limit" anyway, so that nothing overflows.
constexpr std::int64_t largest_in_proofs = std::int64_t{1} << 31;

bool is_modest(std::int64_t x) { return x > -largest_in_proofs && x < largest_in_proofs; }

bool is_modest(const expr& e) {
    return is_modest(e.offset()) &&
           std::ranges::all_of(e.terms(), [](const expr_term& term) { return is_modest(term.coefficient); });
}

std::optional<expr> bound_without_indices(const expr& e, bool upper);

std::optional<expr> atom_bound(const atom_ref& atom, bool upper) {
    if (!atom->has_index)
        return to_expr(atom);
    if (upper) {
        const expr& last = atom->operands.back();
        if ((atom->kind == atom_kind::index || atom->kind == atom_kind::remainder) && !has_index(last))
            return last - 1;
        if (atom->kind == atom_kind::quotient && !has_index(last))
            if (const auto most = bound_without_indices(atom->operands[0], true))
                return *most / last;
        if (atom->kind == atom_kind::minimum)
            for (const expr& operand : atom->operands)
                if (!has_index(operand))
                    return operand;
    }
    const std::int64_t end = upper ? atom->range.high : atom->range.low;
    return is_modest(end) ? std::optional<expr>{end} : std::nullopt;
}

/// An expression in sizes alone that is at least (`upper`) or at most `e`.
std::optional<expr> bound_without_indices(const expr& e, bool upper) {
    expr total = e.offset();
    for (const expr_term& term : e.terms()) {
        const bool indexed = std::ranges::any_of(term.factors, [](const atom_ref& atom) { return atom->has_index; });
        expr part = term.coefficient;
        for (const atom_ref& atom : term.factors) {
            if (indexed && term.factors.size() > 1 && atom->range.low < 0)
                return std::nullopt;
            const auto bound = atom_bound(atom, upper == (term.coefficient > 0));
            if (!bound || !is_modest(*bound) || !is_modest(part))
                return std::nullopt;
            part = part * *bound;
        }
        total = total + part;
    }
    return total;
}

bool prove_nonnegative(const expr& e, int depth);

/// Tries to prove `rest + coefficient * atom >= 0` from what the atom can be.
bool prove_by_cases(const expr& rest, std::int64_t coefficient, const expr_atom& atom, int depth) {
    if (!std::ranges::all_of(atom.operands, [](const expr& operand) { return is_modest(operand); }))
        return false;
    const auto holds_for = [&](const expr& value) { return prove_nonnegative(rest + value * coefficient, depth); };
    const std::vector<expr>& operands = atom.operands;
    switch (atom.kind) {
    case atom_kind::minimum:
    case atom_kind::maximum:
        if ((atom.kind == atom_kind::maximum) == (coefficient > 0))
            return std::ranges::any_of(operands, holds_for);
        return std::ranges::all_of(operands, holds_for);
    case atom_kind::selection:
        return holds_for(operands[1]) && holds_for(operands[2]);
    case atom_kind::quotient: {
        // divisor * quotient lies between dividend - divisor + 1 and the dividend.
        if (!operands[1].is_constant())
            return false;
        const expr scaled = coefficient > 0 ? operands[0] - operands[1] + 1 : operands[0];
        return prove_nonnegative(rest * operands[1] + scaled * coefficient + operands[1] - 1, depth);
    }
    default:
        return false;
    }
}

bool prove_nonnegative(const expr& e, int depth) {
    if (e.range().low >= 0)
        return true;
    if (e.range().high < 0 || depth == 0 || !is_modest(e))
        return false;
    if (has_index(e)) {
        const auto least = bound_without_indices(e, false);
        return least && prove_nonnegative(*least, depth);
    }
    return std::ranges::any_of(e.terms(), [&](const expr_term& term) {
        return term.factors.size() == 1 && !term.factors.front()->is_variable() &&
               prove_by_cases(e - to_expr(term), term.coefficient, *term.factors.front(), depth - 1);
    });
}

/// Decides `a <= b` by ranges alone, which cannot overflow whatever the numbers are.
std::optional<bool> ordered_by_range(const expr& a, const expr& b) {
    if (a.range().high <= b.range().low)
        return true;
    if (a.range().low > b.range().high)
        return false;
    return std::nullopt;
}

bool provably_ordered(const expr& a, const expr& b) {
    if (const auto known = ordered_by_range(a, b))
        return *known;
    return is_modest(a) && is_modest(b) && is_nonnegative(b - a);
}

expr not_negative(const expr& e) {
    if (is_nonnegative(e))
        return 1;
    if (is_nonnegative(-e - 1))
        return 0;
    // scale * high + low has the sign of high if 0 <= low < scale. This frees a bound of the lane within a vector.
    std::vector<std::int64_t> scales{content(e - e.offset())};
    for (const expr_term& term : e.terms())
        scales.push_back(content(term.coefficient));
    for (const std::int64_t scale : scales) {
        if (scale == 1 || !is_modest(scale))
            continue;
        const auto [high, low] = split(e, scale);
        const interval range = low.range();
        if (is_modest(range.low) && is_modest(range.high) &&
            floor_divide(range.low, scale) == floor_divide(range.high, scale))
            return not_negative(high + floor_divide(range.low, scale));
    }
    return make_atom(atom_kind::not_negative, {e}, truth);
}

bool is_condition(const expr& e) { return e.range().low >= 0 && e.range().high <= 1; }

expr is_zero(expr e) {
    if (e.is_constant())
        return e.offset() == 0;
    if (is_nonnegative(e - 1) || is_nonnegative(-e - 1))
        return 0;
    const std::int64_t scale = content(e - e.offset());
    if (e.offset() % scale != 0)
        return 0;
    e = split(e, scale).whole;
    if (e.terms().front().coefficient < 0)
        e = -e;
    if (is_condition(e + 1) && e.offset() == -1)
        return e + 1;
    if (const atom_ref atom = as_atom(e)) {
        if (atom->kind == atom_kind::not_negative)
            return not_negative(-atom->operands[0] - 1);
        if (atom->kind == atom_kind::is_zero && is_condition(atom->operands[0]))
            return atom->operands[0];
    }
    return make_atom(atom_kind::is_zero, {e}, truth);
}

std::vector<expr> in_order(const expr& a, const expr& b) {
    return compare(a, b) > 0 ? std::vector{a, b} : std::vector{b, a};
}

} // namespace

bool is_nonnegative(const expr& e) { return prove_nonnegative(e, 3); }

expr min(const expr& a, const expr& b) {
    if (provably_ordered(a, b))
        return a;
    if (provably_ordered(b, a))
        return b;
    return make_atom(atom_kind::minimum, in_order(a, b),
                     {std::min(a.range().low, b.range().low), std::min(a.range().high, b.range().high)});
}

expr max(const expr& a, const expr& b) {
    if (provably_ordered(b, a))
        return a;
    if (provably_ordered(a, b))
        return b;
    return make_atom(atom_kind::maximum, in_order(a, b),
                     {std::max(a.range().low, b.range().low), std::max(a.range().high, b.range().high)});
}

expr less_equal(const expr& a, const expr& b) {
    if (const auto known = ordered_by_range(a, b))
        return *known;
    return not_negative(b - a);
}

expr less(const expr& a, const expr& b) { return negate(less_equal(b, a)); }

expr equal(const expr& a, const expr& b) {
    if (a.range().high < b.range().low || b.range().high < a.range().low)
        return 0;
    return a == b ? 1 : is_zero(a - b);
}

expr both(const expr& a, const expr& b) { return a * b; }
expr negate(const expr& condition) { return is_zero(condition); }
expr either(const expr& a, const expr& b) { return negate(both(negate(a), negate(b))); }

expr select(const expr& condition, const expr& if_true, const expr& if_false) {
    if (condition.is_constant())
        return condition.offset() != 0 ? if_true : if_false;
    if (if_true == if_false)
        return if_true;
    // Where the condition pins a symbol, the two sides may agree there.
    if (const atom_ref test = as_atom(condition); test != nullptr && test->kind == atom_kind::is_zero) {
        const expr& difference = test->operands[0];
        const expr symbol = difference - difference.offset();
        if (symbol.is_symbol() &&
            if_true.substitute(symbol, -difference.offset()) == if_false.substitute(symbol, -difference.offset()))
            return if_false;
    }
    return make_atom(
        atom_kind::selection, {condition, if_true, if_false},
        {std::min(if_true.range().low, if_false.range().low), std::max(if_true.range().high, if_false.range().high)});
}

} // namespace ingot
