// The polynomial form: sums, products, order and ranges.
#include "src/base/expr_arithmetic.hpp"
#include "src/base/expr_node.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <numeric>

namespace ingot {
namespace {

constexpr interval unbounded{};

std::int64_t saturate(__int128 x) {
    return static_cast<std::int64_t>(std::clamp<__int128>(x, unbounded.low, unbounded.high));
}

interval add_ranges(interval a, interval b) {
    const bool no_low = a.low == unbounded.low || b.low == unbounded.low;
    const bool no_high = a.high == unbounded.high || b.high == unbounded.high;
    return {no_low ? unbounded.low : saturate(__int128{a.low} + b.low),
            no_high ? unbounded.high : saturate(__int128{a.high} + b.high)};
}

std::int64_t multiply_ends(std::int64_t a, std::int64_t b) {
    const auto is_open = [](std::int64_t end) { return end == unbounded.low || end == unbounded.high; };
    if (a != 0 && b != 0 && (is_open(a) || is_open(b)))
        return (a < 0) == (b < 0) ? unbounded.high : unbounded.low;
    return saturate(__int128{a} * b);
}

interval multiply_ranges(interval a, interval b) {
    const auto [low, high] = std::minmax({multiply_ends(a.low, b.low), multiply_ends(a.low, b.high),
                                          multiply_ends(a.high, b.low), multiply_ends(a.high, b.high)});
    return {low, high};
}

template <class T>
int compare_values(const T& a, const T& b) {
    return static_cast<int>(b < a) - static_cast<int>(a < b);
}

template <class List, class Compare>
int compare_lists(const List& a, const List& b, Compare compare_items) {
    for (std::size_t i = 0; i < a.size() && i < b.size(); ++i)
        if (const int order = compare_items(a[i], b[i]); order != 0)
            return order;
    return compare_values(a.size(), b.size());
}

int compare_factors(const expr_term& a, const expr_term& b) {
    return compare_lists(a.factors, b.factors, [](const atom_ref& x, const atom_ref& y) { return compare(x, y); });
}

bool precedes(const expr_term& a, const expr_term& b) { return compare_factors(a, b) < 0; }

expr_term multiply_terms(const expr_term& a, const expr_term& b) {
    expr_term result{checked_multiply(a.coefficient, b.coefficient), {}};
    std::ranges::merge(a.factors, b.factors, std::back_inserter(result.factors),
                       [](const atom_ref& x, const atom_ref& y) { return compare(x, y) < 0; });
    // A condition is its own square.
    const auto repeats = std::ranges::unique(
        result.factors, [](const atom_ref& x, const atom_ref& y) { return x->is_condition() && compare(x, y) == 0; });
    result.factors.erase(repeats.begin(), repeats.end());
    return result;
}

std::vector<expr_term> terms_with_offset(const expr& e) {
    std::vector<expr_term> terms(e.terms().begin(), e.terms().end());
    if (e.offset() != 0)
        terms.push_back({e.offset(), {}});
    return terms;
}

std::int64_t evaluate_atom(const expr_atom& atom, const symbol_values& values) {
    if (atom.is_variable())
        return look_up(values, atom.name);
    return apply_atom(atom.kind, [&](std::size_t i) { return atom.operands[i].evaluate(values); });
}

expr transform_atom(const atom_ref& atom, const std::function<expr(const expr&)>& replacement) {
    if (atom->is_variable())
        return replacement(to_expr(atom));
    std::vector<expr> operands;
    operands.reserve(atom->operands.size());
    for (const expr& operand : atom->operands)
        operands.push_back(operand.transform(replacement));
    if (operands == atom->operands)
        return to_expr(atom);
    switch (atom->kind) {
    case atom_kind::quotient:
        // A size can turn out negative only in a call that a check refuses, and that check should get to say so.
        return operands[0] / (operands[1].range().high < 0 ? 0 : operands[1]);
    case atom_kind::remainder:
        return operands[0] % (operands[1].range().high < 0 ? 0 : operands[1]);
    case atom_kind::minimum:
        return min(operands[0], operands[1]);
    case atom_kind::maximum:
        return max(operands[0], operands[1]);
    case atom_kind::not_negative:
        return less_equal(0, operands[0]);
    case atom_kind::is_zero:
        return equal(operands[0], 0);
    default:
        return select(operands[0], operands[1], operands[2]);
    }
}

void collect_symbols(const expr& e, std::map<std::string_view, expr>& found) {
    for (const expr_term& term : e.terms()) {
        for (const atom_ref& atom : term.factors) {
            if (atom->is_variable()) {
                if (!found.contains(atom->name))
                    found.emplace(atom->name, to_expr(atom));
                continue;
            }
            for (const expr& operand : atom->operands)
                collect_symbols(operand, found);
        }
    }
}

bool mentions(const expr& e, const expr_atom& variable) {
    for (const expr_term& term : e.terms()) {
        for (const atom_ref& atom : term.factors) {
            if ((atom->name_bits & variable.name_bits) == 0)
                continue;
            const auto inside = [&](const expr& operand) { return mentions(operand, variable); };
            if (atom->is_variable() ? atom->kind == variable.kind && atom->name == variable.name
                                    : std::ranges::any_of(atom->operands, inside))
                return true;
        }
    }
    return false;
}

} // namespace

std::int64_t floor_divide(std::int64_t a, std::int64_t b) {
    if (b == 0)
        return 0;
    if (b == -1)
        return checked_multiply(a, -1);
    return a / b - static_cast<std::int64_t>(a % b != 0 && (a < 0) != (b < 0));
}

expr expr_sum::make(std::vector<expr_term> terms, std::int64_t offset) {
    if (!std::ranges::is_sorted(terms, precedes))
        std::ranges::sort(terms, precedes);
    expr_sum sum{.range = {0, 0}};
    sum.terms.reserve(terms.size());
    for (expr_term& term : terms) {
        if (term.factors.empty())
            offset = checked_add(offset, term.coefficient);
        else if (!sum.terms.empty() && compare_factors(sum.terms.back(), term) == 0)
            sum.terms.back().coefficient = checked_add(sum.terms.back().coefficient, term.coefficient);
        else
            sum.terms.push_back(std::move(term));
    }
    std::erase_if(sum.terms, [](const expr_term& term) { return term.coefficient == 0; });

    for (const expr_term& term : sum.terms) {
        interval range{term.coefficient, term.coefficient};
        sum.hash = hash_combine(sum.hash, static_cast<std::size_t>(term.coefficient));
        for (const atom_ref& atom : term.factors) {
            range = multiply_ranges(range, atom->range);
            sum.hash = hash_combine(sum.hash, atom->hash);
        }
        sum.range = add_ranges(sum.range, range);
    }
    expr result{offset};
    if (!sum.terms.empty())
        result.sum_ = std::make_shared<const expr_sum>(std::move(sum));
    return result;
}

expr expr_sum::with_offset(expr e, std::int64_t offset) {
    e.offset_ = offset;
    return e;
}

expr to_expr(const atom_ref& atom) { return to_expr(expr_term{1, {atom}}); }
expr to_expr(const expr_term& term) { return expr_sum::make({term}, 0); }

atom_ref as_atom(const expr& e) {
    if (e.offset() != 0 || e.terms().size() != 1)
        return nullptr;
    const expr_term& term = e.terms().front();
    return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front() : nullptr;
}

expr make_atom(atom_kind kind, std::vector<expr> operands, interval range, std::string name) {
    if (range.low == range.high && range.low != unbounded.low && range.low != unbounded.high)
        return range.low;
    expr_atom atom{.kind = kind, .name = std::move(name), .operands = std::move(operands), .range = range};
    atom.hash = hash_combine(std::hash<std::string>{}(atom.name), static_cast<std::size_t>(kind));
    atom.has_index = kind == atom_kind::index;
    if (atom.is_variable())
        atom.name_bits = std::uint64_t{1} << (std::hash<std::string>{}(atom.name) % 64);
    for (const expr& operand : atom.operands) {
        atom.hash = hash_combine(atom.hash, operand.hash());
        if (atom.is_variable())
            continue;
        for (const expr_term& term : operand.terms()) {
            for (const atom_ref& factor : term.factors) {
                atom.name_bits |= factor->name_bits;
                atom.has_index = atom.has_index || factor->has_index;
            }
        }
    }
    return to_expr(std::make_shared<const expr_atom>(std::move(atom)));
}

int compare(const atom_ref& a, const atom_ref& b) {
    if (a == b)
        return 0;
    if (a->kind != b->kind)
        return compare_values(a->kind, b->kind);
    if (const int order = a->name.compare(b->name); order != 0)
        return order;
    if (a->kind == atom_kind::symbol)
        return compare_values(std::pair{a->range.low, a->range.high}, std::pair{b->range.low, b->range.high});
    return compare_lists(a->operands, b->operands, [](const expr& x, const expr& y) { return compare(x, y); });
}

int compare(const expr& a, const expr& b) {
    if (a.terms().data() != b.terms().data()) {
        const int order = compare_lists(a.terms(), b.terms(), [](const expr_term& x, const expr_term& y) {
            const int factors = compare_factors(x, y);
            return factors != 0 ? factors : compare_values(x.coefficient, y.coefficient);
        });
        if (order != 0)
            return order;
    }
    return compare_values(a.offset(), b.offset());
}

bool has_index(const expr& e) {
    return std::ranges::any_of(e.terms(), [](const expr_term& term) {
        return std::ranges::any_of(term.factors, [](const atom_ref& atom) { return atom->has_index; });
    });
}

std::int64_t content(const expr& e) {
    const auto magnitude = [](std::int64_t x) { return x == unbounded.low ? std::int64_t{1} << 62 : std::abs(x); };
    std::int64_t divisor = magnitude(e.offset());
    for (const expr_term& term : e.terms())
        divisor = std::gcd(divisor, magnitude(term.coefficient));
    return divisor;
}

expr expr::symbol(std::string name, interval range) {
    if (range.low > range.high)
        fail("the range of '", name, "' is empty: ", range.low, " to ", range.high);
    return make_atom(atom_kind::symbol, {}, range, std::move(name));
}

expr expr::index(std::string name, const expr& extent) {
    const std::int64_t most = extent.range().high;
    const std::int64_t last = most == unbounded.high ? most : std::max<std::int64_t>(most, 1) - 1;
    return make_atom(atom_kind::index, {extent}, {0, last}, std::move(name));
}

std::int64_t expr::constant() const {
    if (!is_constant())
        fail("a fixed number is needed here, but ", *this, " depends on a symbolic size");
    return offset_;
}

interval expr::range() const {
    return is_constant() ? interval{offset_, offset_} : add_ranges(sum_->range, {offset_, offset_});
}

bool expr::is_symbol() const {
    const atom_ref atom = as_atom(*this);
    return atom != nullptr && atom->is_variable();
}

const std::string& expr::name() const {
    if (!is_symbol())
        fail(*this, " is not a symbol");
    return terms().front().factors.front()->name;
}

std::vector<expr> expr::symbols() const {
    std::map<std::string_view, expr> found;
    collect_symbols(*this, found);
    std::vector<expr> result;
    result.reserve(found.size());
    for (const auto& entry : found)
        result.push_back(entry.second);
    return result;
}

bool expr::depends_on(const expr& symbol) const { return symbol.is_symbol() && mentions(*this, *as_atom(symbol)); }

std::int64_t expr::evaluate(const symbol_values& values) const {
    std::int64_t total = offset_;
    for (const expr_term& term : terms()) {
        std::int64_t part = term.coefficient;
        for (const atom_ref& atom : term.factors)
            part = checked_multiply(part, evaluate_atom(*atom, values));
        total = checked_add(total, part);
    }
    return total;
}

expr expr::substitute(const symbol_values& values) const {
    return transform([&](const expr& symbol) {
        const auto found = values.find(symbol.name());
        return found == values.end() ? symbol : expr{found->second};
    });
}

expr expr::substitute(const expr& symbol, const expr& replacement) const {
    if (!depends_on(symbol))
        return *this;
    return transform([&](const expr& each) { return each.depends_on(symbol) ? replacement : each; });
}

expr expr::transform(const std::function<expr(const expr&)>& replacement) const {
    std::vector<expr_term> all;
    std::int64_t offset = offset_;
    for (const expr_term& term : terms()) {
        expr part = term.coefficient;
        for (const atom_ref& atom : term.factors)
            part = part * transform_atom(atom, replacement);
        all.insert(all.end(), part.terms().begin(), part.terms().end());
        offset = checked_add(offset, part.offset());
    }
    return join_extremes(expr_sum::make(std::move(all), offset));
}

std::span<const expr_term> expr::terms() const {
    return is_constant() ? std::span<const expr_term>{} : std::span<const expr_term>{sum_->terms};
}

std::size_t expr::hash() const {
    return hash_combine(is_constant() ? 0 : sum_->hash, static_cast<std::size_t>(offset_));
}

bool operator==(const expr& a, const expr& b) { return a.hash() == b.hash() && compare(a, b) == 0; }

expr operator+(const expr& a, const expr& b) {
    if (a.is_constant() || b.is_constant())
        return expr_sum::with_offset(a.is_constant() ? b : a, checked_add(a.offset(), b.offset()));
    std::vector<expr_term> terms;
    terms.reserve(a.terms().size() + b.terms().size());
    std::ranges::merge(a.terms(), b.terms(), std::back_inserter(terms), precedes);
    return join_extremes(expr_sum::make(std::move(terms), checked_add(a.offset(), b.offset())));
}

expr operator-(const expr& a) { return a * -1; }
expr operator-(const expr& a, const expr& b) { return a + -b; }

expr operator*(const expr& a, const expr& b) {
    if (a.is_constant() && b.is_constant())
        return checked_multiply(a.offset(), b.offset());
    if (a == 1)
        return b;
    if (b == 1)
        return a;
    if (a.is_constant() || b.is_constant()) {
        const expr& scaled = a.is_constant() ? b : a;
        const std::int64_t factor = (a.is_constant() ? a : b).offset();
        std::vector<expr_term> terms(scaled.terms().begin(), scaled.terms().end());
        for (expr_term& term : terms)
            term.coefficient = checked_multiply(term.coefficient, factor);
        return expr_sum::make(std::move(terms), checked_multiply(scaled.offset(), factor));
    }
    std::vector<expr_term> terms;
    const std::vector<expr_term> right = terms_with_offset(b);
    for (const expr_term& x : terms_with_offset(a))
        for (const expr_term& y : right)
            terms.push_back(multiply_terms(x, y));
    return expr_sum::make(std::move(terms), 0);
}

expr product(std::span<const expr> factors) {
    // An empty tensor's other sizes may be huge.
    if (std::ranges::find(factors, expr{0}) != factors.end())
        return 0;
    return std::accumulate(factors.begin(), factors.end(), expr{1}, std::multiplies<>{});
}

} // namespace ingot
