#pragma once

#include "src/ir/text_lexer.hpp"

#include <ingot/operation.hpp>

namespace ingot::text {

/// Reads the parts of a statement: expressions, attributes, shapes and ops.
class term_reader {
public:
    /// `overrides` take the place of what the text declares for those symbols.
    term_reader(lexer& source, std::map<std::string, interval> overrides)
        : source_(&source), overrides_(std::move(overrides)) {}

    /// An error if the symbol was declared or used before.
    void declare_symbol(const std::string& name, interval range);
    /// An error if an override names a symbol that has not occurred.
    void check_overrides_used() const;

    shape read_shape();
    operation read_operation();

private:
    value read_value();
    expr read_expr();
    expr read_sum();
    expr read_product();
    expr read_factor();
    expr read_call();
    expr make_symbol(const std::string& name, interval declared) const;

    lexer* source_;
    std::map<std::string, interval> overrides_;
    std::map<std::string, expr> symbols_;
};

} // namespace ingot::text
