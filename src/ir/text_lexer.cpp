#include "src/ir/text_lexer.hpp"

#include <algorithm>
#include <charconv>
#include <limits>

namespace ingot::text {
namespace {

constexpr int deepest_nesting = 200;
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_hex_digit(char c) { return is_digit(c) || (c >= 'a' && c <= 'f') || (c >= 'A' && c <= 'F'); }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_word_part(char c) { return is_letter(c) || is_digit(c); }
bool is_in_line(char c) { return c != '\n' && c != '\r'; }

std::string unquote(const token& quoted) {
    std::string_view rest = quoted.spelling.substr(1, quoted.spelling.size() - 2);
    std::string result;
    while (!rest.empty()) {
        std::size_t length = 2;
        if (rest[0] != '\\') {
            result += rest[0];
            length = 1;
        } else if (rest[1] == 'x' && rest.size() >= 4 && is_hex_digit(rest[2]) && is_hex_digit(rest[3])) {
            result += static_cast<char>(to_unsigned(quoted, rest.substr(2, 2), 16));
            length = 4;
        } else if (rest[1] == '\\' || rest[1] == '"' || rest[1] == '\'') {
            result += rest[1];
        } else {
            fail_at(quoted, R"(unknown escape; use \\, \", \' or \x with two hexadecimal digits)");
        }
        rest.remove_prefix(length);
    }
    return result;
}

} // namespace

bool is_identifier(std::string_view name) {
    return !name.empty() && is_letter(name[0]) && std::ranges::all_of(name, is_word_part);
}

std::uint64_t to_unsigned(const token& where, std::string_view digits, int base) {
    std::uint64_t result = 0;
    if (std::from_chars(digits.begin(), digits.end(), result, base).ec != std::errc{})
        fail_at(where, "the number does not fit in 64 bits");
    return result;
}

lexer::nesting::nesting(lexer& owner) : owner_(&owner) {
    if (owner.depth_ == deepest_nesting)
        fail_at(owner.peek(), "the text is nested more than ", deepest_nesting, " deep");
    ++owner.depth_;
}

lexer::lexer(std::string_view source) : source_(source) {
    if (source_.starts_with(byte_order_mark))
        source_.remove_prefix(byte_order_mark.size());
    for (token& each : ahead_)
        each = scan();
}

token lexer::next() {
    const token taken = ahead_[0];
    taken_end_ = taken.spelling.end();
    ahead_ = {ahead_[1], scan()};
    return taken;
}

bool lexer::accept(std::string_view spelling) {
    if (!peek().is(spelling))
        return false;
    next();
    return true;
}

void lexer::expect(std::string_view spelling) {
    if (!accept(spelling))
        expected(to_text("'", spelling, "'"));
}

void lexer::expected(std::string_view what) const {
    constexpr std::size_t longest_shown = 40;
    if (peek().kind == token_kind::end)
        fail_at(peek(), "expected ", what, ", but the text ends");
    fail_at(peek(), "expected ", what, ", not '", peek().spelling.substr(0, longest_shown), "'");
}

std::string lexer::read_name(std::string_view what) {
    if (peek().kind == token_kind::quoted_name)
        return unquote(next());
    if (!is_identifier(peek().spelling))
        expected(what);
    return std::string(next().spelling);
}

std::string lexer::read_string(std::string_view what) {
    if (peek().kind != token_kind::string)
        expected(to_text(what, " in double quotes"));
    return unquote(next());
}

std::int64_t lexer::read_integer() {
    const bool negative = accept("-");
    if (peek().kind != token_kind::integer)
        expected("an integer");
    const token digits = next();
    const std::uint64_t magnitude = to_unsigned(digits, digits.spelling);
    if (magnitude > std::uint64_t{std::numeric_limits<std::int64_t>::max()} + (negative ? 1 : 0))
        fail_at(digits, "the number does not fit in int64");
    return static_cast<std::int64_t>(negative ? 0 - magnitude : magnitude);
}

bool lexer::at_real() const {
    const token& number = peek().is("-") ? peek_second() : peek();
    return number.kind == token_kind::real || number.is("inf") || number.is("nan");
}

double lexer::read_real() {
    const bool negative = accept("-");
    if (peek().is("-") || (!at_real() && peek().kind != token_kind::integer))
        expected("a number");
    const token number = next();
    double result = 0;
    if (std::from_chars(number.spelling.begin(), number.spelling.end(), result).ec != std::errc{})
        fail_at(number, "the number does not fit in a double");
    return negative ? -result : result;
}

char lexer::current(std::size_t ahead) const {
    return position_ + ahead < source_.size() ? source_[position_ + ahead] : '\n';
}

void lexer::skip_while(bool (*matches)(char)) {
    while (matches(current()))
        ++position_;
}

void lexer::skip_space() {
    while (position_ < source_.size()) {
        const char c = current();
        if (c == '#') {
            skip_while(is_in_line);
        } else if (c == '\n' || (c == '\r' && current(1) != '\n')) {
            ++line_;
            line_start_ = ++position_;
        } else if (c == ' ' || c == '\t' || c == '\r') {
            ++position_;
        } else {
            return;
        }
    }
}

token_kind lexer::scan_number() {
    if (current() == '0' && current(1) == 'x' && is_hex_digit(current(2))) {
        position_ += 2;
        skip_while(is_hex_digit);
        return token_kind::bits;
    }
    token_kind kind = token_kind::integer;
    skip_while(is_digit);
    if (current() == '.') {
        kind = token_kind::real;
        ++position_;
        skip_while(is_digit);
    }
    const std::size_t exponent = current(1) == '+' || current(1) == '-' ? 2 : 1;
    if ((current() == 'e' || current() == 'E') && is_digit(current(exponent))) {
        kind = token_kind::real;
        position_ += exponent;
        skip_while(is_digit);
    }
    return kind;
}

void lexer::scan_quoted(const token& start) {
    const char quote = current();
    for (++position_; current() != quote; ++position_) {
        if (current() == '\\')
            ++position_;
        if (current() == '\n')
            fail_at(start, "the quote is not closed on this line");
    }
    ++position_;
}

token lexer::scan() {
    skip_space();
    const std::size_t start = position_;
    token result{.line = line_, .column = position_ - line_start_ + 1};
    const char c = current();
    if (position_ == source_.size()) {
        result.kind = token_kind::end;
    } else if (is_letter(c) || c == '@') {
        result.kind = token_kind::word;
        ++position_;
        skip_while(is_word_part);
    } else if (is_digit(c)) {
        result.kind = scan_number();
    } else if (c == '"' || c == '\'') {
        result.kind = c == '"' ? token_kind::string : token_kind::quoted_name;
        scan_quoted(result);
    } else if (c > ' ' && c <= '~') {
        result.kind = token_kind::punctuation;
        position_ += (c == '=' || c == '<' || c == '>') && current(1) == '=' ? 2 : 1;
    } else {
        fail_at(result, "the byte ", static_cast<int>(static_cast<unsigned char>(c)),
                " cannot occur outside quotes; is this a program in text form?");
    }
    result.spelling = source_.substr(start, position_ - start);
    return result;
}

} // namespace ingot::text
