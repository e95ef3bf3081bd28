#include "src/base/expr_node.hpp"

#include <algorithm>
#include <array>
#include <ostream>

namespace ingot {
namespace {

bool is_identifier(std::string_view name) {
    constexpr std::array<std::string_view, 5> reserved{"min", "max", "select", "inf", "nan"};
    const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
    const auto is_part = [&](char c) {
        return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || is_digit(c);
    };
    return !name.empty() && !is_digit(name.front()) && std::ranges::all_of(name, is_part) && !name.ends_with("_type") &&
           std::ranges::find(reserved, name) == reserved.end();
}

bool is_infix(const expr_atom& atom) { return atom.kind == atom_kind::quotient || atom.kind == atom_kind::remainder; }

void write_operand(std::ostream& out, const expr& e) {
    const atom_ref atom = as_atom(e);
    if (e.is_constant() ? e.offset() >= 0 : atom != nullptr && !is_infix(*atom))
        out << e;
    else
        out << '(' << e << ')';
}

void write_atom(std::ostream& out, const expr_atom& atom) {
    const std::vector<expr>& operands = atom.operands;
    switch (atom.kind) {
    case atom_kind::symbol:
    case atom_kind::index:
        write_name(out, atom.name);
        break;
    case atom_kind::quotient:
    case atom_kind::remainder:
        write_operand(out, operands[0]);
        out << (atom.kind == atom_kind::quotient ? " / " : " % ");
        write_operand(out, operands[1]);
        break;
    case atom_kind::minimum:
    case atom_kind::maximum:
        out << (atom.kind == atom_kind::minimum ? "min(" : "max(") << operands[0] << ", " << operands[1] << ')';
        break;
    case atom_kind::not_negative:
        out << '(' << operands[0] << " >= 0)";
        break;
    case atom_kind::is_zero:
        out << '(' << operands[0] << " == 0)";
        break;
    case atom_kind::selection:
        out << "select(" << operands[0] << ", " << operands[1] << ", " << operands[2] << ')';
        break;
    }
}

/// Writes the sign that joins `x` to what came before, and gives its magnitude.
std::uint64_t write_sign(std::ostream& out, std::int64_t x, bool first) {
    if (x < 0)
        out << (first ? "-" : " - ");
    else if (!first)
        out << " + ";
    return x < 0 ? 0 - static_cast<std::uint64_t>(x) : static_cast<std::uint64_t>(x);
}

void write_term(std::ostream& out, const expr_term& term, bool first) {
    const std::uint64_t magnitude = write_sign(out, term.coefficient, first);
    const bool alone = magnitude == 1 && term.factors.size() == 1 && !(first && term.coefficient < 0);
    const char* separator = "";
    if (magnitude != 1) {
        out << magnitude;
        separator = "*";
    }
    for (const atom_ref& atom : term.factors) {
        const bool enclosed = is_infix(*atom) && !alone;
        out << separator << (enclosed ? "(" : "");
        write_atom(out, *atom);
        out << (enclosed ? ")" : "");
        separator = "*";
    }
}

} // namespace

void write_quoted(std::ostream& out, std::string_view text, char quote) {
    constexpr std::string_view hex = "0123456789abcdef";
    out << quote;
    for (const char c : text) {
        const auto code = static_cast<unsigned char>(c);
        if (c == quote || c == '\\')
            out << '\\' << c;
        else if (code < 0x20 || code == 0x7f)
            out << "\\x" << hex[code / 16] << hex[code % 16];
        else
            out << c;
    }
    out << quote;
}

void write_name(std::ostream& out, std::string_view name) {
    if (is_identifier(name))
        out << name;
    else
        write_quoted(out, name, '\'');
}

std::ostream& operator<<(std::ostream& out, const expr& e) {
    bool first = true;
    for (const expr_term& term : e.terms()) {
        write_term(out, term, first);
        first = false;
    }
    if (first || e.offset() != 0) {
        const std::uint64_t magnitude = write_sign(out, e.offset(), first);
        out << magnitude;
    }
    return out;
}

} // namespace ingot
