#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ingot {

/// The values that an expression can take, both ends included. An end at the limit of int64 is unbounded.
struct interval {
    std::int64_t low = std::numeric_limits<std::int64_t>::min();
    std::int64_t high = std::numeric_limits<std::int64_t>::max();

    friend bool operator==(const interval&, const interval&) = default;
};

using symbol_values = std::map<std::string, std::int64_t, std::less<>>;

struct expr_term;
struct expr_sum;

/// An integer expression over named symbols: a dimension, an index into a tensor, or a condition (1 or 0).
///
/// An expression is immutable and always in a canonical form, a polynomial over symbols and irreducible quotients,
/// remainders, minima, maxima, comparisons and selections, simplified with the symbols' ranges. `==` compares that
/// form: true proves equality for all values, false proves nothing. `equal(a, b)` is the condition.
///
/// Division rounds down, and the remainder takes the divisor's sign. A divisor must not be negative; where it is
/// zero (an empty tensor) the result is some unspecified number.
class expr {
public:
    /// The largest value of a size whose range is not given.
    static constexpr std::int64_t largest_size = std::int64_t{1} << 40;

    expr() = default;
    template <std::integral T>
    expr(T constant) : offset_(static_cast<std::int64_t>(constant)) {}

    /// A size. The name is opaque text.
    static expr symbol(std::string name, interval range = {0, largest_size});
    /// A position from 0 up to, not including, `extent`.
    static expr index(std::string name, const expr& extent);

    bool is_constant() const { return sum_ == nullptr; }
    /// The constant; an error if the expression has symbols.
    std::int64_t constant() const;
    interval range() const;

    bool is_symbol() const;
    /// The name of an expression that `is_symbol()`.
    const std::string& name() const;
    /// The symbols and indices that occur in it, each once, by name.
    std::vector<expr> symbols() const;
    bool depends_on(const expr& symbol) const;

    /// An error if a symbol has no value, or the result overflows.
    std::int64_t evaluate(const symbol_values& values) const;
    /// Replaces the symbols that have a value.
    expr substitute(const symbol_values& values) const;
    expr substitute(const expr& symbol, const expr& replacement) const;
    /// Replaces every symbol with what `replacement` gives for it.
    expr transform(const std::function<expr(const expr&)>& replacement) const;

    /// The canonical form is `offset() + sum of terms()`.
    std::int64_t offset() const { return offset_; }
    std::span<const expr_term> terms() const;

    std::size_t hash() const;
    friend bool operator==(const expr& a, const expr& b);

private:
    friend struct expr_sum;

    std::int64_t offset_ = 0;
    std::shared_ptr<const expr_sum> sum_;
};

expr operator+(const expr& a, const expr& b);
expr operator-(const expr& a, const expr& b);
expr operator-(const expr& a);
expr operator*(const expr& a, const expr& b);
expr operator/(const expr& a, const expr& b);
expr operator%(const expr& a, const expr& b);
expr ceil_div(const expr& a, const expr& b);
expr min(const expr& a, const expr& b);
expr max(const expr& a, const expr& b);
expr product(std::span<const expr> factors);

expr equal(const expr& a, const expr& b);
expr less(const expr& a, const expr& b);
expr less_equal(const expr& a, const expr& b);
expr both(const expr& a, const expr& b);
expr either(const expr& a, const expr& b);
expr negate(const expr& condition);
expr select(const expr& condition, const expr& if_true, const expr& if_false);

/// True if the condition holds for all values of its symbols.
inline bool proved(const expr& condition) { return condition == expr{1}; }
/// True if the condition holds for no values of its symbols.
inline bool refuted(const expr& condition) { return condition == expr{0}; }

/// Prints in the text form's syntax. A name that is not an identifier is quoted.
std::ostream& operator<<(std::ostream& out, const expr& e);

} // namespace ingot

template <>
struct std::hash<ingot::expr> {
    std::size_t operator()(const ingot::expr& e) const { return e.hash(); }
};
