#include "src/ir/text_terms.hpp"

#include <ingot/make_op.hpp>

#include <algorithm>

namespace ingot::text {
namespace {

/// The type that a word such as `half_type` names.
std::optional<element_type> type_value(std::string_view word) {
    constexpr std::string_view suffix = "_type";
    if (!word.ends_with(suffix))
        return std::nullopt;
    return element_type_named(word.substr(0, word.size() - suffix.size()));
}

} // namespace

expr term_reader::make_symbol(const std::string& name, interval declared) const {
    const auto given = overrides_.find(name);
    if (given == overrides_.end())
        return expr::symbol(name, declared);
    const interval range = given->second;
    if (range.low > range.high || range.low < declared.low || range.high > declared.high)
        fail("'", name, "' is declared from ", declared.low, " to ", declared.high, ", so it cannot be ", range.low,
             range.low == range.high ? "" : to_text(" to ", range.high));
    return range.low == range.high ? expr{range.low} : expr::symbol(name, range);
}

void term_reader::declare_symbol(const std::string& name, interval range) {
    if (range.low > range.high)
        fail("the range of '", name, "' is empty");
    if (!symbols_.emplace(name, make_symbol(name, range)).second)
        fail("the symbol '", name, "' must be declared once, before its first use");
}

void term_reader::check_overrides_used() const {
    std::vector<std::string> known;
    known.reserve(symbols_.size());
    for (const auto& [name, symbol] : symbols_)
        known.push_back(name);
    for (const auto& [name, range] : overrides_) {
        if (!symbols_.contains(name))
            fail("there is no size named '", name, "'; the program has ", known);
    }
}

expr term_reader::read_expr() {
    const token start = source_->peek();
    return located(start, [&] {
        expr left = read_sum();
        if (source_->accept("=="))
            return equal(left, read_sum());
        if (source_->accept(">="))
            return less_equal(read_sum(), left);
        if (source_->accept("<="))
            return less_equal(left, read_sum());
        if (source_->accept(">"))
            return less(read_sum(), left);
        if (source_->accept("<"))
            return less(left, read_sum());
        return left;
    });
}

expr term_reader::read_sum() {
    expr result = read_product();
    while (true) {
        if (source_->accept("+"))
            result = result + read_product();
        else if (source_->accept("-"))
            result = result - read_product();
        else
            return result;
    }
}

expr term_reader::read_product() {
    // Each quotient or remainder wraps all that came before it, so it counts as a level of nesting.
    std::vector<std::unique_ptr<lexer::nesting>> levels;
    expr result = read_factor();
    while (source_->peek().is("*") || source_->peek().is("/") || source_->peek().is("%")) {
        const token sign = source_->next();
        const expr right = read_factor();
        if (sign.is("*")) {
            result = result * right;
            continue;
        }
        if (right.range().high < 0)
            fail_at(sign, "a divisor must not be negative");
        levels.push_back(std::make_unique<lexer::nesting>(*source_));
        result = sign.is("/") ? result / right : result % right;
    }
    return result;
}

expr term_reader::read_factor() {
    const lexer::nesting level(*source_);
    const token& number = source_->peek().is("-") ? source_->peek_second() : source_->peek();
    if (number.kind == token_kind::integer)
        return source_->read_integer();
    if (source_->accept("-"))
        return -read_factor();
    if (source_->accept("(")) {
        expr inner = read_expr();
        source_->expect(")");
        return inner;
    }
    if (source_->peek().kind == token_kind::word && source_->peek_second().is("("))
        return read_call();
    const std::string name = source_->read_name("an integer expression");
    if (!symbols_.contains(name))
        declare_symbol(name, {0, expr::largest_size});
    return symbols_.at(name);
}

expr term_reader::read_call() {
    const token function = source_->next();
    std::vector<expr> operands;
    source_->read_list("(", ")", [&] { operands.push_back(read_expr()); });
    if (function.is("min") && operands.size() == 2)
        return min(operands[0], operands[1]);
    if (function.is("max") && operands.size() == 2)
        return max(operands[0], operands[1]);
    if (function.is("select") && operands.size() == 3)
        return select(operands[0], operands[1], operands[2]);
    fail_at(function, "the functions are min(a, b), max(a, b) and select(condition, a, b)");
}

value term_reader::read_value() {
    const lexer::nesting level(*source_);
    if (source_->peek().is("[")) {
        value::list items;
        source_->read_list("[", "]", [&] { items.push_back(read_value()); });
        return items;
    }
    if (source_->peek().kind == token_kind::string)
        return source_->read_string("a text");
    if (source_->at_real())
        return source_->read_real();
    if (const auto type = type_value(source_->peek().spelling)) {
        source_->next();
        return *type;
    }
    return read_expr();
}

shape term_reader::read_shape() {
    const lexer::nesting level(*source_);
    const token start = source_->peek();
    if (start.is("(")) {
        std::vector<shape> results;
        source_->read_list("(", ")", [&] { results.push_back(read_shape()); });
        return shape{std::move(results)};
    }
    const auto type = element_type_named(start.spelling);
    if (!type || *type == tuple_type)
        source_->expected("an element type such as float, half or int32");
    source_->next();
    std::vector<expr> dims;
    source_->read_list("[", "]", [&] { dims.push_back(read_expr()); });
    return located(start, [&] { return shape{*type, std::move(dims)}; });
}

operation term_reader::read_operation() {
    const token start = source_->peek();
    const std::string name = source_->read_name("an op, @param, @literal or @module");
    attributes given;
    if (source_->peek().is("{")) {
        source_->read_list("{", "}", [&] {
            const token key = source_->peek();
            std::string key_name = source_->read_name("an attribute's name");
            if (std::ranges::find(given, key_name, &attribute::name) != given.end())
                fail_at(key, "the attribute '", key_name, "' is given twice");
            source_->expect("=");
            given.push_back({std::move(key_name), read_value()});
        });
    }
    return located(start, [&] { return make_op(name, given); });
}

} // namespace ingot::text
