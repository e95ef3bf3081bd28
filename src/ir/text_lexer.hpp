#pragma once

#include <ingot/error.hpp>

#include <array>
#include <cstdint>
#include <string_view>

namespace ingot::text {

/// The number on the first line of a printed program.
inline constexpr std::int64_t version = 1;

/// The name of an output that `@return` does not name.
inline std::string default_output_name(std::size_t i) { return to_text("output", i); }

enum class token_kind : std::uint8_t {
    /// An identifier, or one with `@` in front.
    word,
    /// In single quotes.
    quoted_name,
    /// In double quotes.
    string,
    integer,
    real,
    /// `0x` and hexadecimal digits.
    bits,
    punctuation,
    end,
};

struct token {
    token_kind kind = token_kind::end;
    /// A part of the source, quotes included.
    std::string_view spelling;
    std::size_t line = 1;
    std::size_t column = 1;

    bool is(std::string_view text) const { return spelling == text; }
};

/// An error whose message already starts with its line and column.
class located_error : public error {
public:
    using error::error;
};

template <class... Parts>
[[noreturn]] void fail_at(const token& where, const Parts&... message) {
    throw located_error(to_text("line ", where.line, ", column ", where.column, ": ", message...));
}

/// Calls `action`, and gives an error from it the position of `where`.
template <class Action>
auto located(const token& where, const Action& action) {
    try {
        return action();
    } catch (const located_error&) {
        throw;
    } catch (const error& failure) {
        fail_at(where, failure.what());
    }
}

bool is_identifier(std::string_view name);

/// Splits the source into tokens, with two of lookahead. Line breaks and comments are white space.
class lexer {
public:
    explicit lexer(std::string_view source);

    const token& peek() const { return ahead_[0]; }
    const token& peek_second() const { return ahead_[1]; }
    token next();
    /// Takes the next token if it is spelled so.
    bool accept(std::string_view spelling);
    void expect(std::string_view spelling);
    [[noreturn]] void expected(std::string_view what) const;

    /// An identifier, or any text in single quotes.
    std::string read_name(std::string_view what);
    std::string read_string(std::string_view what);
    /// With an optional minus sign.
    std::int64_t read_integer();
    /// True before a real, `inf` or `nan`, with an optional minus sign.
    bool at_real() const;
    /// Also takes an integer.
    double read_real();

    /// Calls `read_item` for each of the comma-separated items between `open` and `close`.
    template <class ReadItem>
    void read_list(std::string_view open, std::string_view close, const ReadItem& read_item) {
        expect(open);
        while (!accept(close)) {
            read_item();
            if (!accept(",") && !peek().is(close))
                expected(to_text("',' or '", close, "'"));
        }
    }

    /// The source from the start of `first` to the end of the last token taken.
    std::string_view source_since(const token& first) const { return {first.spelling.begin(), taken_end_}; }

    /// Held while a nested construct is read, so that no input overflows the stack.
    class nesting {
    public:
        explicit nesting(lexer& owner);
        nesting(const nesting&) = delete;
        nesting& operator=(const nesting&) = delete;
        ~nesting() { --owner_->depth_; }

    private:
        lexer* owner_;
    };

private:
    token scan();
    void skip_space();
    token_kind scan_number();
    void scan_quoted(const token& start);
    void skip_while(bool (*matches)(char));
    char current(std::size_t ahead = 0) const;

    std::string_view source_;
    std::size_t position_ = 0;
    std::size_t line_ = 1;
    std::size_t line_start_ = 0;
    std::array<token, 2> ahead_;
    const char* taken_end_ = nullptr;
    int depth_ = 0;
};

/// Converts all of `digits`, or fails at `where`.
std::uint64_t to_unsigned(const token& where, std::string_view digits, int base = 10);

} // namespace ingot::text
