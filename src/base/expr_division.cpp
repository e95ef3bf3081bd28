// Quotients and remainders, simplified by divisibility and by ranges.
#include "src/base/expr_memo.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <numeric>

namespace ingot {
namespace {

constexpr interval unbounded{};

bool atom_less(const atom_ref& a, const atom_ref& b) { return compare(a, b) < 0; }

std::optional<expr_term> divide_term(const expr_term& term, const expr_term& divisor) {
    if (divisor.coefficient != -1 && term.coefficient % divisor.coefficient != 0)
        return std::nullopt;
    if (!std::ranges::includes(term.factors, divisor.factors, atom_less))
        return std::nullopt;
    expr_term result{floor_divide(term.coefficient, divisor.coefficient), {}};
    std::ranges::set_difference(term.factors, divisor.factors, std::back_inserter(result.factors), atom_less);
    return result;
}

/// True if `part` has terms, and each is one of `whole`'s.
bool contains_terms(const expr& whole, const expr& part) {
    return !part.is_constant() && (whole - part).terms().size() + part.terms().size() == whole.terms().size();
}

bool lies_below(const expr& e, const expr& limit) { return is_nonnegative(e) && is_nonnegative(limit - e - 1); }

interval quotient_range(interval a, interval b) {
    const std::int64_t least = std::max<std::int64_t>(b.low, 1);
    const std::int64_t most = std::max(b.high, least);
    return {a.low == unbounded.low ? a.low : floor_divide(a.low, a.low < 0 ? least : most),
            a.high == unbounded.high ? a.high : floor_divide(a.high, a.high < 0 ? most : least)};
}

/// The divisors of `divisor` that it may share with some terms of `e`.
std::vector<expr> shared_divisors(const expr& e, const expr& divisor) {
    std::vector<expr> found;
    const auto add = [&](const expr& candidate) {
        if (candidate != 1 && candidate != divisor && std::ranges::find(found, candidate) == found.end())
            found.push_back(candidate);
    };
    const std::int64_t whole = content(divisor);
    for (const expr_term& term : e.terms()) {
        expr_term common{std::gcd(content(term.coefficient), whole), {}};
        if (divisor.terms().size() == 1 && divisor.offset() == 0)
            std::ranges::set_intersection(term.factors, divisor.terms().front().factors,
                                          std::back_inserter(common.factors), atom_less);
        else
            add(split(divisor, whole).whole * common.coefficient);
        add(to_expr(common));
        add(common.coefficient);
    }
    return found;
}

/// `e` is `scale * high + low` with `0 <= low < scale`, and the divisor is `scale * divisor_left`.
struct digits {
    expr scale;
    expr high;
    expr low;
    expr divisor_left;
};

std::optional<digits> find_digits(const expr& e, const expr& divisor) {
    for (const expr& scale : shared_divisors(e, divisor)) {
        const expr_split left = split(divisor, scale);
        const expr_split parts = split(e, scale);
        if (left.rest != 0 || parts.whole.is_constant())
            continue;
        if (parts.rest == 0 ? is_nonnegative(scale) : lies_below(parts.rest, scale))
            return digits{scale, parts.whole, parts.rest, left.whole};
    }
    return std::nullopt;
}

/// The quotient of an expression none of whose terms is a multiple of the divisor, if it is the same for all values.
std::optional<std::int64_t> fixed_quotient(const expr& rest, const expr& divisor) {
    const interval range = quotient_range(rest.range(), divisor.range());
    if (range.low == range.high)
        return range.low;
    if (lies_below(rest, divisor))
        return 0;
    return std::nullopt;
}

expr divide_rest(const expr& rest, const expr& divisor) {
    if (const auto fixed = fixed_quotient(rest, divisor))
        return *fixed;
    if (const auto parts = find_digits(rest, divisor))
        return parts->high / parts->divisor_left;
    if (const atom_ref inner = as_atom(rest - rest.offset()); inner != nullptr && inner->operands.size() == 2) {
        const expr& inner_divisor = inner->operands[1];
        if (inner->kind == atom_kind::quotient && inner_divisor.range().high <= expr::largest_size / content(divisor))
            return (inner->operands[0] + inner_divisor * rest.offset()) / (inner_divisor * divisor);
        if (inner->kind == atom_kind::remainder && rest.offset() == 0)
            if (const expr_split left = split(inner_divisor, divisor); left.rest == 0)
                return inner->operands[0] / divisor % left.whole;
    }
    return make_atom(atom_kind::quotient, {rest, divisor}, quotient_range(rest.range(), divisor.range()));
}

/// Drops the remainders inside `e` that cannot change its remainder by `divisor`.
expr without_inner_remainders(const expr& e, const expr& divisor) {
    expr result = e;
    for (const expr_term& term : e.terms()) {
        const expr_atom& atom = *term.factors.front();
        if (term.factors.size() == 1 && atom.kind == atom_kind::remainder &&
            split(atom.operands[1] * term.coefficient, divisor).rest == 0)
            result = result - to_expr(term) + atom.operands[0] * term.coefficient;
    }
    return result;
}

expr remainder_of(const expr& a, const expr& b) {
    const expr rest = split(a, b).rest;
    if (const auto fixed = fixed_quotient(rest, b))
        return rest - b * *fixed;
    if (const expr simpler = without_inner_remainders(rest, b); simpler != rest)
        return simpler % b;
    if (const auto parts = find_digits(rest, b))
        return parts->scale * (parts->high % parts->divisor_left) + parts->low;
    const std::int64_t most = b.range().high == unbounded.high ? unbounded.high : b.range().high - 1;
    return make_atom(atom_kind::remainder, {rest, b},
                     {0, rest.range().low >= 0 ? std::min(most, rest.range().high) : most});
}

void check_divisor(const expr& divisor) {
    if (divisor.range().high < 0)
        fail("a size is divided by the negative number ", divisor);
}

/// One step of `recombine`, for the part `scale * remainder` of `e`.
std::optional<expr> join_remainder(const expr& e, const expr& scale, const atom_ref& remainder) {
    const expr& dividend = remainder->operands[0];
    const expr& divisor = remainder->operands[1];
    const expr quotient = dividend / divisor;
    const expr others = e - scale * to_expr(remainder);
    const expr upper_scale = scale * divisor;
    if (contains_terms(others, upper_scale * quotient))
        return others - upper_scale * quotient + scale * dividend;

    for (const expr_term& term : others.terms()) {
        for (const atom_ref& upper : term.factors) {
            // The remainder's dividend may have lost parts that the quotient's has kept.
            if (upper->kind == atom_kind::quotient && upper->operands[1] == divisor &&
                contains_terms(others, upper_scale * to_expr(upper)) &&
                upper->operands[0] % divisor == to_expr(remainder))
                return others - upper_scale * to_expr(upper) + scale * upper->operands[0];
            if (upper->kind != atom_kind::remainder || !contains_terms(upper->operands[0], quotient) ||
                !contains_terms(others, upper_scale * to_expr(upper)))
                continue;
            const expr joined = (upper->operands[0] - quotient) * divisor + dividend;
            return others - upper_scale * to_expr(upper) + scale * (joined % (divisor * upper->operands[1]));
        }
    }
    return std::nullopt;
}

std::optional<expr> recombine_once(const expr& e) {
    for (const expr_term& term : e.terms()) {
        for (const atom_ref& atom : term.factors) {
            if (atom->kind != atom_kind::remainder)
                continue;
            const expr scale = split(to_expr(term), to_expr(atom)).whole;
            if (auto joined = join_remainder(e, scale, atom); joined && *joined != e)
                return joined;
        }
    }
    return std::nullopt;
}

} // namespace

expr_split split(const expr& e, const expr& divisor) {
    if (divisor == 0)
        return {0, e};
    const bool one_term = divisor.is_constant() || (divisor.terms().size() == 1 && divisor.offset() == 0);
    const expr_term leading = divisor.is_constant()
                                  ? expr_term{divisor.offset(), {}}
                                  : std::ranges::max(divisor.terms(), {}, [](auto& t) { return t.factors.size(); });
    expr_split result{0, e};
    for (const expr_term& term : e.terms()) {
        const auto times = divide_term(term, leading);
        if (!times)
            continue;
        const expr multiple = to_expr(*times) * divisor;
        if (one_term || contains_terms(result.rest, multiple))
            result = {result.whole + to_expr(*times), result.rest - multiple};
    }
    if (divisor.is_constant()) {
        const std::int64_t times = floor_divide(e.offset(), divisor.offset());
        result = {result.whole + times, result.rest - divisor * times};
    }
    return result;
}

expr operator/(const expr& a, const expr& b) {
    check_divisor(b);
    if (a.is_constant() && b.is_constant())
        return floor_divide(a.offset(), b.offset());
    if (b == 0)
        return 0;
    thread_local expr_memo quotients;
    return quotients.get(a, b, [&] {
        const expr_split parts = split(a, b);
        return parts.whole + divide_rest(parts.rest, b);
    });
}

expr operator%(const expr& a, const expr& b) {
    check_divisor(b);
    if (b == 0)
        return a;
    thread_local expr_memo remainders;
    return remainders.get(a, b, [&] { return remainder_of(a, b); });
}

expr ceil_div(const expr& a, const expr& b) { return (a + b - 1) / b; }

expr recombine(const expr& e) {
    thread_local expr_memo recombined;
    return recombined.get(e, 0, [&] {
        expr result = e;
        // Each step removes a remainder, unless simplifying its result brings one back; so the steps are counted.
        for (std::size_t steps = 2 * e.terms().size(); steps > 0; --steps) {
            const auto next = recombine_once(result);
            if (!next)
                break;
            result = *next;
        }
        return result;
    });
}

} // namespace ingot
