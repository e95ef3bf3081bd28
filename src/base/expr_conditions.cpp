// Comparisons and selections, and the proofs that decide them.
#include "src/base/expr_arithmetic.hpp"
#include "src/base/expr_memo.hpp"

#include <algorithm>

namespace ingot {
namespace {

constexpr interval truth{0, 1};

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
    std::vector<expr_term> sizes;
    expr total = e.offset();
    for (const expr_term& term : e.terms()) {
        if (std::ranges::none_of(term.factors, &expr_atom::has_index)) {
            if (!is_modest(term.coefficient))
                return std::nullopt;
            sizes.push_back(term);
            continue;
        }
        expr part = term.coefficient;
        for (const atom_ref& atom : term.factors) {
            if (term.factors.size() > 1 && atom->range.low < 0)
                return std::nullopt;
            const auto bound = atom_bound(atom, upper == (term.coefficient > 0));
            if (!bound || !is_modest(*bound) || !is_modest(part))
                return std::nullopt;
            part = part * *bound;
        }
        total = total + part;
    }
    return total + expr_sum::make(std::move(sizes), 0);
}

/// The terms that one proof may still look at. Splitting cases would otherwise take a power of their number.
using effort = std::int64_t;

bool prove_nonnegative(const expr& e, int depth, effort& left);

/// Tries to prove `rest + coefficient * atom >= 0` from what the atom can be.
bool prove_by_cases(const expr& rest, std::int64_t coefficient, const expr_atom& atom, int depth, effort& left) {
    if (!std::ranges::all_of(atom.operands, [](const expr& operand) { return is_modest(operand); }))
        return false;
    const auto holds_for = [&](const expr& value) {
        return prove_nonnegative(rest + value * coefficient, depth, left);
    };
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
        return prove_nonnegative(rest * operands[1] + scaled * coefficient + operands[1] - 1, depth, left);
    }
    default:
        return false;
    }
}

bool prove_nonnegative(const expr& e, int depth, effort& left) {
    if (e.range().low >= 0)
        return true;
    if (e.range().high < 0 || depth == 0 || !is_modest(e))
        return false;
    if (has_index(e)) {
        const auto least = bound_without_indices(e, false);
        return least && prove_nonnegative(*least, depth, left);
    }
    return std::ranges::any_of(e.terms(), [&](const expr_term& term) {
        if (term.factors.size() != 1 || term.factors.front()->is_variable() || left <= 0)
            return false;
        left -= std::ssize(e.terms());
        return prove_by_cases(e - to_expr(term), term.coefficient, *term.factors.front(), depth - 1, left);
    });
}

/// For `e` = ±(x / d) + c, or the same with a remainder of that quotient: what has its sign, with no division by d.
/// Nothing unless that compares `x` with a multiple of the coefficient of one of its terms, such as a vector's number.
std::optional<expr> without_quotient(const expr& e) {
    if (e.terms().size() != 1 || !is_modest(e.offset()))
        return std::nullopt;
    const std::int64_t sign = e.terms().front().coefficient;
    atom_ref atom = sign == 1 || sign == -1 ? as_atom((e - e.offset()) * sign) : nullptr;
    std::int64_t period = 0;
    if (atom != nullptr && atom->kind == atom_kind::remainder && atom->operands[1].is_constant()) {
        period = atom->operands[1].offset();
        atom = as_atom(atom->operands[0]);
    }
    if (atom == nullptr || atom->kind != atom_kind::quotient || !atom->operands[1].is_constant() ||
        atom->operands[0].terms().size() < 2)
        return std::nullopt;
    constexpr std::int64_t small = std::int64_t{1} << 28;
    const std::int64_t divisor = atom->operands[1].offset();
    if (divisor < 1 || std::max({divisor, period, std::abs(e.offset())}) > small)
        return std::nullopt;
    const std::int64_t bound = (sign == 1 ? -e.offset() : e.offset() + 1) * divisor;
    const auto divides = [&](const expr_term& it) {
        return it.coefficient > 1 && bound % it.coefficient == 0 && period * divisor % it.coefficient == 0;
    };
    if (std::ranges::none_of(atom->operands[0].terms(), divides))
        return std::nullopt;
    const expr x = period == 0 ? atom->operands[0] : atom->operands[0] % (period * divisor);
    return sign == 1 ? x - bound : bound - 1 - x;
}

expr not_negative(const expr& e) {
    if (is_nonnegative(e))
        return 1;
    if (is_nonnegative(-e - 1))
        return 0;
    if (const std::optional<expr> undivided = without_quotient(e))
        return not_negative(*undivided);
    // scale * high + low has the sign of high if 0 <= low < scale. This frees a bound of the lane within a vector.
    std::vector<std::int64_t> scales{content(e - e.offset())};
    for (const expr_term& term : e.terms())
        scales.push_back(content(term.coefficient));
    for (auto next = scales.begin(); next != scales.end(); ++next) {
        const std::int64_t scale = *next;
        if (scale == 1 || !is_modest(scale) || std::find(scales.begin(), next, scale) != next)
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

} // namespace

bool is_nonnegative(const expr& e) {
    effort left = 1024;
    return prove_nonnegative(e, 3, left);
}

expr less_equal(const expr& a, const expr& b) {
    if (const auto known = ordered_by_range(a, b))
        return *known;
    thread_local expr_memo comparisons;
    return comparisons.get(a, b, [&] { return not_negative(b - a); });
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
