#include "src/base/expr_node.hpp"

#include <ingot/error.hpp>
#include <ingot/value.hpp>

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

value::list value::to_list() const {
    if (const auto* items = std::get_if<list>(&data_))
        return *items;
    list one;
    one.push_back(*this);
    return one;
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
