#include "src/ir/source_terms.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

namespace ingot::source {
namespace {

std::string joined(const std::vector<std::string>& items, std::string_view separator = ", ") {
    std::string all;
    for (const std::string& item : items)
        all.append(all.empty() ? "" : separator).append(item);
    return all;
}

bool is_python_keyword(const std::string& word) {
    static const std::set<std::string> words{"and", "as",     "class", "from", "global", "if",
                                             "in",  "lambda", "is",    "not",  "or",     "with"};
    return words.contains(word);
}

bool is_uniform(const literal& values) {
    const shape& s = values.get_shape();
    const std::size_t size = size_of(s.type());
    return s.elements() > 1 && std::memcmp(values.data(), values.data() + size, s.bytes() - size) == 0;
}

/// The first `count` elements, if numbers of a few digits or finite doubles give their very bits.
std::optional<std::vector<double>> plain_numbers(const literal& values, std::size_t count) {
    const element_type type = values.get_shape().type();
    std::vector<double> numbers;
    for (std::size_t i = 0; i < count; ++i) {
        const char* element = values.data() + i * size_of(type);
        const double x = numbers.emplace_back(read_real(type, element));
        std::uint64_t again = 0;
        write_real(type, &again, x);
        if (!std::isfinite(x) || (!is_float(type) && std::abs(x) > 0x1p31 - 1) ||
            std::memcmp(&again, element, size_of(type)) != 0)
            return std::nullopt;
    }
    return numbers;
}

std::string hex_of(const literal& values) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string hex;
    for (const unsigned char byte : std::string_view{values.data(), values.get_shape().bytes()})
        hex.append({digits[byte / 16], digits[byte % 16]});
    return hex;
}

} // namespace

std::string term_writer::text(std::string_view content) const {
    std::string quoted = "\"";
    for (const unsigned char c : content) {
        // Both languages read three octal digits. C++ would read any number of hexadecimal ones.
        if (c < ' ' || c == 0x7f || (is_cpp_ && c > 0x7f))
            quoted += to_text('\\', c / 64, c / 8 % 8, c % 8);
        else
            quoted.append(c == '"' || c == '\\' ? 1 : 0, '\\').append(1, static_cast<char>(c));
    }
    quoted += '"';
    return is_cpp_ && content.find('\0') != std::string_view::npos
               ? to_text("std::string(", quoted, ", ", content.size(), ')')
               : quoted;
}

std::string term_writer::list(const std::vector<std::string>& items) const {
    return is_cpp_ ? '{' + joined(items) + '}' : '[' + joined(items) + ']';
}

std::string term_writer::call(std::string_view function, const std::vector<std::string>& arguments) const {
    return to_text(is_cpp_ ? "ingot::" : "ingot.", function, '(', joined(arguments), ')');
}

std::string term_writer::integer(std::int64_t x) const {
    return is_cpp_ && x == std::numeric_limits<std::int64_t>::min() ? "INT64_MIN" : to_text(x);
}

std::string term_writer::real(double x) const {
    if (std::isfinite(x))
        return to_text(value(x));
    const std::string_view name = std::isnan(x) ? (is_cpp_ ? "NAN" : "np.nan") : (is_cpp_ ? "INFINITY" : "np.inf");
    return to_text(std::signbit(x) ? "-" : "", name);
}

std::string term_writer::type_term(element_type type) const {
    return is_cpp_ ? to_text("ingot::", type, "_type") : to_text('"', type, "_type\"");
}

std::string term_writer::variable(const expr_atom& symbol) {
    const auto [found, is_new] = variables_.try_emplace(symbol.name);
    if (!is_new)
        return found->second;
    std::string name = "size_" + symbol.name;
    std::ranges::replace_if(name, [](unsigned char c) { return c > 0x7f || std::isalnum(c) == 0; }, '_');
    // `size_t` is taken in C++.
    while (name == "size_t" || std::ranges::any_of(variables_, [&](const auto& it) { return it.second == name; }))
        name += '_';
    const std::string ends = to_text(integer(symbol.range.low), ", ", integer(symbol.range.high));
    std::vector<std::string> arguments{text(symbol.name)};
    if (symbol.range != interval{0, expr::largest_size})
        arguments.push_back(is_cpp_ ? '{' + ends + '}' : ends);
    declarations_.push_back(
        to_text(is_cpp_ ? "const auto " : "", name, " = ", call(is_cpp_ ? "expr::symbol" : "symbol", arguments)));
    return found->second = name;
}

std::string term_writer::operand(const expr& e) {
    return as_atom(e) != nullptr || (e.is_constant() && e.offset() >= 0) ? of(e) : '(' + of(e) + ')';
}

std::string term_writer::factor(const expr_atom& atom) {
    const std::vector<expr>& parts = atom.operands;
    const auto infix = [&](std::string_view sign) {
        return to_text('(', operand(parts[0]), sign, operand(parts[1]), ')');
    };
    switch (atom.kind) {
    case atom_kind::symbol:
        return variable(atom);
    case atom_kind::quotient:
        return infix(is_cpp_ ? " / " : " // ");
    case atom_kind::remainder:
        return infix(" % ");
    case atom_kind::minimum:
        return call(is_cpp_ ? "min" : "sizes.minimum", {of(parts[0]), of(parts[1])});
    case atom_kind::maximum:
        return call(is_cpp_ ? "max" : "sizes.maximum", {of(parts[0]), of(parts[1])});
    case atom_kind::not_negative:
        return call(is_cpp_ ? "less_equal" : "sizes.less_equal", {"0", of(parts[0])});
    case atom_kind::is_zero:
        return call(is_cpp_ ? "equal" : "sizes.equal", {of(parts[0]), "0"});
    case atom_kind::selection:
        return call(is_cpp_ ? "select" : "sizes.select", {of(parts[0]), of(parts[1]), of(parts[2])});
    case atom_kind::index:
        break;
    }
    fail("the index '", atom.name, "' is no size of a program");
}

std::string term_writer::of(const expr& e) {
    std::vector<std::string> terms;
    for (const expr_term& term : e.terms()) {
        std::vector<std::string> factors(term.coefficient == 1 ? 0 : 1, integer(term.coefficient));
        for (const atom_ref& atom : term.factors)
            factors.push_back(factor(*atom));
        terms.push_back(joined(factors, " * "));
    }
    if (terms.empty() || e.offset() != 0)
        terms.push_back(integer(e.offset()));
    return joined(terms, " + ");
}

std::string term_writer::of(const shape& s) {
    if (s.type() == tuple_type)
        fail("a parameter with several results has no spelling as source code");
    std::vector<std::string> dims;
    for (const expr& dim : s.dims())
        dims.push_back(of(dim));
    if (!is_cpp_)
        return call("Shape", {type_term(s.type()), list(dims)});
    return dims.empty() ? call("shape", {type_term(s.type())}) : call("shape", {type_term(s.type()), list(dims)});
}

std::string term_writer::of(const value& content) {
    if (const auto* e = std::get_if<expr>(&content.get()))
        return of(*e);
    if (const auto* x = std::get_if<double>(&content.get()))
        return real(*x);
    if (const auto* words = std::get_if<std::string>(&content.get()))
        return text(*words);
    if (const auto* type = std::get_if<element_type>(&content.get()))
        return type_term(*type);
    std::vector<std::string> items;
    for (const value& item : std::get<value::list>(content.get()))
        items.push_back(of(item));
    // Braces around fewer than two items could call another constructor.
    return is_cpp_ && items.size() < 2 ? "ingot::value::list" + list(items) : list(items);
}

std::string term_writer::of(const operation& op) {
    std::vector<std::string> settings;
    for (const auto& [name, content] : op.get_attributes()) {
        if (is_cpp_)
            settings.push_back(list({text(name), of(content)}));
        else if (is_python_keyword(name))
            settings.push_back(to_text("**{", text(name), ": ", of(content), '}'));
        else
            settings.push_back(name + '=' + of(content));
    }
    if (settings.empty())
        return call("make_op", {text(op.name())});
    return call("make_op", {text(op.name()), is_cpp_ ? list(settings) : joined(settings)});
}

std::string term_writer::of(const literal& values) {
    constexpr std::size_t most_listed = 32;
    const shape& s = values.get_shape();
    const bool is_filled = is_uniform(values);
    const std::size_t count = is_filled ? 1 : s.elements();
    const auto numbers = count > 0 && count <= most_listed ? plain_numbers(values, count) : std::nullopt;
    if (!numbers) {
        uses_hex_ = true;
        return to_text("from_hex(", of(s), ", \"", hex_of(values), "\")");
    }
    std::vector<std::string> items;
    for (const double x : *numbers)
        items.push_back(is_float(s.type()) ? real(x) : integer(static_cast<std::int64_t>(x)));
    if (is_filled)
        return is_cpp_ ? call("literal", {call("fill_argument", {of(s), items[0]})})
                       : call("fill_argument", {of(s), items[0]});
    return is_cpp_ ? call("literal", {of(s), "std::vector<double>" + list(items)})
                   : call("create_argument", {of(s), list(items)});
}

} // namespace ingot::source
