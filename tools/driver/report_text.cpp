#include "report.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <sstream>

namespace ingot::driver {
namespace {

struct cell_printer {
    std::ostream& out;

    void operator()(const std::string& text) const { out << text; }
    void operator()(std::int64_t x) const { out << x; }
    void operator()(bool x) const { out << (x ? "yes" : "no"); }
    void operator()(double x) const {
        if (std::abs(x) >= 1000 && std::abs(x) < 1e9)
            out << std::llround(x);
        else
            out << std::setprecision(3) << x;
    }
    void operator()(const std::vector<std::string>& items) const {
        for (std::size_t i = 0; i < items.size(); ++i)
            out << (i > 0 ? " " : "") << items[i];
    }
};

/// Adds one column to the heading's line and the rows' lines. Numbers are aligned to the right.
void add_column(std::vector<std::string>& lines, const table& t, std::size_t column) {
    std::vector<std::string> texts{t.columns[column].heading};
    for (const std::vector<cell>& row : t.rows)
        texts.push_back(text_of(row[column]));
    const std::size_t width = std::ranges::max(texts, {}, &std::string::size).size();
    const bool to_the_right = is_number(t.rows.front()[column]);
    for (std::size_t i = 0; i < lines.size(); ++i) {
        const std::string padding(width - texts[i].size(), ' ');
        lines[i] += (to_the_right ? padding + texts[i] : texts[i] + padding) + "  ";
    }
}

void print_table(std::ostream& out, const table& t) {
    std::vector<std::string> lines(t.rows.size() + 1);
    for (std::size_t column = 0; column < t.columns.size(); ++column) {
        if (!t.columns[column].heading.empty())
            add_column(lines, t, column);
    }
    for (const std::string& line : lines)
        out << line.substr(0, line.find_last_not_of(' ') + 1) << '\n';
}

} // namespace

std::string text_of(const cell& content) {
    std::ostringstream out;
    std::visit(cell_printer{out}, content);
    std::string text = out.str();
    // Names come from files, and must not steer the terminal.
    std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, '?');
    return text;
}

bool is_number(const cell& content) {
    return std::holds_alternative<double>(content) || std::holds_alternative<std::int64_t>(content);
}

bool is_shown(const table& t) {
    return !t.rows.empty() && std::ranges::any_of(t.columns, [](const label& it) { return !it.heading.empty(); });
}

void print_text(std::ostream& out, const report& r) {
    bool started = false;
    for (const fact& each : r.facts) {
        if (!each.name.heading.empty()) {
            out << each.name.heading << ": " << text_of(each.content) << '\n';
            started = true;
        }
    }
    for (const table& t : r.tables) {
        if (is_shown(t)) {
            print_table(out << (started ? "\n" : ""), t);
            started = true;
        }
    }
    out << r.text;
}

} // namespace ingot::driver
