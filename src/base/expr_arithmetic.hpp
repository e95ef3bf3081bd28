#pragma once

#include "src/base/expr_node.hpp"

#include <ingot/error.hpp>

#include <algorithm>

/// What expressions mean for numbers, and what the files that simplify them share.
namespace ingot {

/// Proofs build expressions from the numbers in the one that they examine. They leave out numbers above this, which
/// stand for "no limit" anyway, so that nothing overflows.
inline constexpr std::int64_t largest_in_proofs = std::int64_t{1} << 31;

inline bool is_modest(std::int64_t x) { return x > -largest_in_proofs && x < largest_in_proofs; }

inline bool is_modest(const expr& e) {
    return is_modest(e.offset()) &&
           std::ranges::all_of(e.terms(), [](const expr_term& term) { return is_modest(term.coefficient); });
}

/// Decides `a <= b` by ranges alone, which cannot overflow whatever the numbers are.
inline std::optional<bool> ordered_by_range(const expr& a, const expr& b) {
    if (a.range().high <= b.range().low)
        return true;
    if (a.range().low > b.range().high)
        return false;
    return std::nullopt;
}

/// Joins a minimum and a maximum of the same two values, wherever the sum has both: the head and the tail of a size.
expr join_extremes(const expr& sum);

inline std::int64_t checked_add(std::int64_t a, std::int64_t b) {
    std::int64_t sum = 0;
    if (__builtin_add_overflow(a, b, &sum))
        fail("a size overflows 64 bits: ", a, " + ", b);
    return sum;
}

inline std::int64_t checked_multiply(std::int64_t a, std::int64_t b) {
    std::int64_t result = 0;
    if (__builtin_mul_overflow(a, b, &result))
        fail("a size overflows 64 bits: ", a, " * ", b);
    return result;
}

inline std::int64_t look_up(const symbol_values& values, const std::string& name) {
    const auto found = values.find(name);
    if (found == values.end())
        fail("the size '", name, "' has no value");
    return found->second;
}

/// The value of an atom that is no variable. It asks only for the operands that it needs.
template <class Operand>
std::int64_t apply_atom(atom_kind kind, const Operand& operand) {
    switch (kind) {
    case atom_kind::symbol:
    case atom_kind::index:
        break;
    case atom_kind::quotient:
        return floor_divide(operand(0), operand(1));
    case atom_kind::remainder: {
        const std::int64_t a = operand(0);
        const std::int64_t b = operand(1);
        return a - floor_divide(a, b) * b;
    }
    case atom_kind::minimum:
        return std::min(operand(0), operand(1));
    case atom_kind::maximum:
        return std::max(operand(0), operand(1));
    case atom_kind::not_negative:
        return static_cast<std::int64_t>(operand(0) >= 0);
    case atom_kind::is_zero:
        return static_cast<std::int64_t>(operand(0) == 0);
    case atom_kind::selection:
        return operand(operand(0) != 0 ? 1 : 2);
    }
    __builtin_unreachable();
}

} // namespace ingot
