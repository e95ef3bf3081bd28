#pragma once

#include <ingot/expr.hpp>

/// The canonical form of an expression, for code that has to take one apart.
namespace ingot {

enum class atom_kind : std::uint8_t {
    symbol,
    /// A symbol whose one operand is its extent.
    index,
    quotient,
    remainder,
    minimum,
    maximum,
    /// 1 where its operand is at least 0.
    not_negative,
    /// 1 where its operand is 0.
    is_zero,
    /// Operands: condition, if true, if false.
    selection,
};

/// A factor that the polynomial form cannot express.
struct expr_atom {
    atom_kind kind = atom_kind::symbol;
    std::string name;
    std::vector<expr> operands;
    interval range;
    std::size_t hash = 0;
    /// Has a bit for each name that occurs in it, so that most negative answers of `depends_on` need no walk.
    std::uint64_t name_bits = 0;
    /// True if an index occurs in it; otherwise it is one number for a whole call.
    bool has_index = false;

    bool is_variable() const { return kind == atom_kind::symbol || kind == atom_kind::index; }
    bool is_condition() const { return kind == atom_kind::not_negative || kind == atom_kind::is_zero; }
};
using atom_ref = std::shared_ptr<const expr_atom>;

/// A coefficient that is not zero, times at least one factor. Factors are sorted.
struct expr_term {
    std::int64_t coefficient = 1;
    std::vector<atom_ref> factors;
};

/// Terms, sorted by their factors, no two with the same.
struct expr_sum {
    std::vector<expr_term> terms;
    interval range;
    std::size_t hash = 0;

    /// Sorts and merges the terms. Those with no factors go into the offset.
    static expr make(std::vector<expr_term> terms, std::int64_t offset);
    /// It shares the terms of `e`.
    static expr with_offset(expr e, std::int64_t offset);
};

expr to_expr(const atom_ref& atom);
expr to_expr(const expr_term& term);
/// The atom that is all of `e`, or null.
atom_ref as_atom(const expr& e);
/// The atom as it stands: the caller has already simplified it.
expr make_atom(atom_kind kind, std::vector<expr> operands, interval range, std::string name = {});

int compare(const expr& a, const expr& b);
int compare(const atom_ref& a, const atom_ref& b);

bool has_index(const expr& e);
/// A proof that `e >= 0`. Beyond ranges, it uses that an index is below its extent, and splits cases.
bool is_nonnegative(const expr& e);
/// The largest constant that divides every coefficient and the offset; 0 for the expression 0.
std::int64_t content(const expr& e);

/// `e` as `divisor * whole + rest`, where `rest` has the terms that are no multiple of the divisor.
struct expr_split {
    expr whole;
    expr rest;
};
expr_split split(const expr& e, const expr& divisor);

/// Rounds down; a divisor of 0 gives 0.
std::int64_t floor_divide(std::int64_t a, std::int64_t b);

/// Joins `a / b * b + a % b` to `a`, and `a / b % c * b + a % b` to `a % (b * c)`, wherever they occur in the sum.
expr recombine(const expr& e);

inline std::size_t hash_combine(std::size_t seed, std::size_t next) {
    return seed ^ (next + 0x9e3779b97f4a7c15ULL + (seed << 12U) + (seed >> 4U));
}

/// Writes a name as it is if it is an identifier that no function of the text form has, else in single quotes.
void write_name(std::ostream& out, std::string_view name);
/// Writes `text` between `quote`s, with backslash escapes for the quote, the backslash and control characters (\xNN).
void write_quoted(std::ostream& out, std::string_view text, char quote);

} // namespace ingot
