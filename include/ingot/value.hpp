#pragma once

#include <ingot/shape.hpp>

#include <initializer_list>
#include <string_view>
#include <variant>

namespace ingot {

class operation;

/// An enumeration that is a text as an attribute. `enumerator_names(E)` lists the texts, in the order of the numbers.
template <class E>
concept named_enum = std::is_enum_v<E> && requires(E e) { enumerator_names(e); };

/// The value of an op's attribute: an integer expression, a real, a text, an element type, or a list of values.
/// A list of [name, value] pairs serves as a dictionary, such as that of all of an op's attributes.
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
    template <named_enum E>
    value(E enumerator) : data_(enumerator_names(enumerator).at(static_cast<std::size_t>(enumerator))) {}
    /// With no content, it is the empty list.
    template <class T>
    value(const std::optional<T>& content) : value(content ? value(*content) : value()) {}
    /// An op or a shape is its text form.
    explicit value(const operation& op);
    explicit value(const shape& s);

    const variant& get() const { return data_; }

    /// The items of a list. Any other value is its own only item.
    const value* begin() const;
    const value* end() const { return begin() + size(); }
    std::size_t size() const;
    bool empty() const { return size() == 0; }
    const value& at(std::size_t i) const;
    const value& operator[](std::size_t i) const { return at(i); }
    value& operator[](std::size_t i) { return const_cast<value&>(at(i)); }

    bool contains(std::string_view key) const { return find(key) != nullptr; }
    /// An error if the dictionary has no such key.
    const value& at(std::string_view key) const;
    const value& operator[](std::string_view key) const { return at(key); }
    /// Adds the key, with an empty list, if it is new.
    value& operator[](std::string_view key);
    template <class T>
    T get(std::string_view key, const T& otherwise) const {
        return contains(key) ? at(key).to<T>() : otherwise;
    }
    std::string get(std::string_view key, const char* otherwise) const { return get<std::string>(key, otherwise); }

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
        else if constexpr (named_enum<T>)
            return static_cast<T>(position_among(enumerator_names(T{})));
        else if constexpr (std::same_as<T, operation>)
            return T::from_text(to_string());
        else if constexpr (std::same_as<T, value>)
            return *this;
        else if constexpr (requires(T content) { content.has_value(); })
            return empty() ? T{} : T{to<typename T::value_type>()};
        else {
            T items;
            for (const value& item : *this)
                items.push_back(item.to<typename T::value_type>());
            return items;
        }
    }

    template <class T>
    std::vector<T> to_vector() const {
        return to<std::vector<T>>();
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
    std::size_t position_among(const std::vector<std::string>& names) const;
    const value* find(std::string_view key) const;

    variant data_;
};

/// Prints in the text form's syntax: `batch * 2`, `0.5`, `"text"`, `half_type`, `[0, 2, 1]`.
std::ostream& operator<<(std::ostream& out, const value& v);

template <class T>
value to_value(const T& content) {
    return value(content);
}
template <class T>
T from_value(const value& v) {
    return v.to<T>();
}

struct attribute {
    std::string name;
    value content;

    friend bool operator==(const attribute&, const attribute&) = default;
};
using attributes = std::vector<attribute>;

} // namespace ingot
