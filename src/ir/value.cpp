#include "src/base/expr_node.hpp"

#include <ingot/error.hpp>
#include <ingot/operation.hpp>

#include <array>
#include <bit>
#include <charconv>
#include <cmath>

namespace ingot {
namespace {

/// Writes the shortest text that reads back as `x`, and as a real rather than an integer.
void write_real_text(std::ostream& out, double x) {
    if (std::isnan(x)) {
        out << "nan";
        return;
    }
    std::array<char, 32> digits{};
    const std::string_view text(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), x).ptr);
    out << text << (text.find_first_of(".ei") == std::string_view::npos ? ".0" : "");
}

} // namespace

expr value::to_expr() const {
    if (const auto* e = std::get_if<expr>(&data_))
        return *e;
    fail("expected an integer, but got ", *this);
}

double value::to_real() const {
    if (const auto* real = std::get_if<double>(&data_))
        return *real;
    if (const auto* e = std::get_if<expr>(&data_))
        return static_cast<double>(e->constant());
    fail("expected a number, but got ", *this);
}

std::string value::to_string() const {
    if (const auto* text = std::get_if<std::string>(&data_))
        return *text;
    fail("expected a text, but got ", *this);
}

element_type value::to_element_type() const {
    if (const auto* type = std::get_if<element_type>(&data_))
        return *type;
    fail("expected an element type such as half_type, but got ", *this);
}

std::size_t value::position_among(const std::vector<std::string>& names) const {
    for (std::size_t i = 0; i < names.size(); ++i)
        if (*this == value(names[i]) || *this == value(i))
            return i;
    fail("expected one of ", names, ", but got ", *this);
}

value::value(const operation& op) : data_(to_text(op)) {}
value::value(const shape& s) : data_(to_text(s)) {}

const value* value::begin() const {
    const auto* items = std::get_if<list>(&data_);
    return items == nullptr ? this : items->data();
}

std::size_t value::size() const {
    const auto* items = std::get_if<list>(&data_);
    return items == nullptr ? 1 : items->size();
}

const value& value::at(std::size_t i) const {
    if (i >= size())
        fail(*this, " has no item ", i);
    return begin()[i];
}

const value* value::find(std::string_view key) const {
    const value wanted = std::string(key);
    for (const value& entry : *this)
        if (entry.size() == 2 && entry[0] == wanted)
            return &entry[1];
    return nullptr;
}

const value& value::at(std::string_view key) const {
    const value* found = find(key);
    if (found == nullptr)
        fail(*this, " has no entry '", key, "'");
    return *found;
}

value& value::operator[](std::string_view key) {
    if (auto* entries = std::get_if<list>(&data_); entries != nullptr && !contains(key))
        entries->push_back({std::string(key), value()});
    return const_cast<value&>(at(key));
}

value value::transform(const std::function<expr(const expr&)>& change) const {
    value result = *this;
    if (auto* e = std::get_if<expr>(&result.data_))
        *e = change(*e);
    else if (auto* items = std::get_if<list>(&result.data_))
        for (value& item : *items)
            item = item.transform(change);
    return result;
}

std::size_t value::hash() const {
    return std::visit(
        []<class T>(const T& content) {
            if constexpr (std::same_as<T, list>) {
                std::size_t seed = content.size();
                for (const value& item : content)
                    seed = hash_combine(seed, item.hash());
                return seed;
            } else {
                return std::hash<T>{}(content);
            }
        },
        data_);
}

bool operator==(const value& a, const value& b) {
    const auto* x = std::get_if<double>(&a.data_);
    const auto* y = std::get_if<double>(&b.data_);
    if (x != nullptr && y != nullptr)
        return std::bit_cast<std::uint64_t>(*x) == std::bit_cast<std::uint64_t>(*y);
    return a.data_ == b.data_;
}

std::ostream& operator<<(std::ostream& out, const value& v) {
    std::visit(
        [&]<class T>(const T& content) {
            if constexpr (std::same_as<T, double>) {
                write_real_text(out, content);
            } else if constexpr (std::same_as<T, std::string>) {
                write_quoted(out, content, '"');
            } else if constexpr (std::same_as<T, element_type>) {
                out << content << "_type";
            } else if constexpr (std::same_as<T, expr>) {
                out << content;
            } else {
                out << '[';
                for (const value& item : content)
                    out << (&item == content.data() ? "" : ", ") << item;
                out << ']';
            }
        },
        v.get());
    return out;
}

} // namespace ingot
