#pragma once

#include "src/base/expr_node.hpp"

#include <ingot/module.hpp>

/// Sizes, shapes, attributes and literals as expressions of C++ or Python.
namespace ingot::source {

enum class language : std::uint8_t { cpp, python };

/// Symbols become variables, which the program's code declares first.
class term_writer {
public:
    explicit term_writer(language chosen) : is_cpp_(chosen == language::cpp) {}

    std::string text(std::string_view content) const;
    std::string list(const std::vector<std::string>& items) const;
    std::string of(const shape& s);
    std::string of(const operation& op);
    std::string of(const literal& values);

    /// A statement for each symbol that the terms so far have used.
    const std::vector<std::string>& declarations() const { return declarations_; }
    /// True if a literal so far calls `from_hex`, which the code must define.
    bool uses_hex() const { return uses_hex_; }

private:
    std::string type_term(element_type type) const;
    std::string of(const value& content);
    std::string of(const expr& e);
    std::string factor(const expr_atom& atom);
    std::string operand(const expr& e);
    std::string variable(const expr_atom& symbol);
    std::string integer(std::int64_t x) const;
    std::string real(double x) const;
    std::string call(std::string_view function, const std::vector<std::string>& arguments) const;

    bool is_cpp_;
    bool uses_hex_ = false;
    std::map<std::string, std::string> variables_;
    std::vector<std::string> declarations_;
};

} // namespace ingot::source
