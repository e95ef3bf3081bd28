#pragma once

#include <ingot/element_type.hpp>
#include <ingot/expr.hpp>

#include <initializer_list>
#include <string_view>
#include <variant>

namespace ingot {

/// The value of an op's attribute: an integer expression, a real, a text, an element type, or a list of values.
class value {
public:
    using list = std::vector<value>;
    using variant = std::variant<expr, double, std::string, element_type, list>;

    value() : data_(list{}) {}
    value(expr e) : data_(std::move(e)) {}
    template <std::integral T>
    value(T integer) : data_(expr{integer}) {}
    template <std::floating_point T>
    value(T real) : data_(static_cast<double>(real)) {}
    value(std::string text) : data_(std::move(text)) {}
    value(const char* text) : data_(std::string(text)) {}
    value(element_type type) : data_(type) {}
    value(std::initializer_list<value> items) : data_(list(items)) {}
    template <class T>
    value(const std::vector<T>& items) : data_(list(items.begin(), items.end())) {}

    const variant& get() const { return data_; }

    /// Converts to the type of an op's field, or fails. An integer serves as a real, and one item as a list of one.
    template <class T>
    T to() const {
        if constexpr (std::same_as<T, expr>)
            return to_expr();
        else if constexpr (std::integral<T>)
            return static_cast<T>(to_expr().constant());
        else if constexpr (std::floating_point<T>)
            return static_cast<T>(to_real());
        else if constexpr (std::same_as<T, std::string>)
            return to_string();
        else if constexpr (std::same_as<T, element_type>)
            return to_element_type();
        else {
            T items;
            for (const value& item : to_list())
                items.push_back(item.to<typename T::value_type>());
            return items;
        }
    }

    /// Replaces each expression with what `change` gives for it.
    value transform(const std::function<expr(const expr&)>& change) const;
    std::size_t hash() const;
    /// Reals compare by their bits.
    friend bool operator==(const value& a, const value& b);

private:
    expr to_expr() const;
    double to_real() const;
    std::string to_string() const;
    element_type to_element_type() const;
    list to_list() const;

    variant data_;
};

/// Prints in the text form's syntax: `batch * 2`, `0.5`, `"text"`, `half_type`, `[0, 2, 1]`.
std::ostream& operator<<(std::ostream& out, const value& v);

struct attribute {
    std::string name;
    value content;

    friend bool operator==(const attribute&, const attribute&) = default;
};
using attributes = std::vector<attribute>;

} // namespace ingot
