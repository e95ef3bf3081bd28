#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <variant>
#include <vector>

namespace ingot::driver {

using cell = std::variant<std::string, std::int64_t, double, bool, std::vector<std::string>>;

/// A key for JSON, and a heading for people. What lacks one is left out of that form.
struct label {
    std::string key;
    std::string heading;
};

struct table {
    std::string key;
    std::vector<label> columns;
    std::vector<std::vector<cell>> rows;
};

struct fact {
    label name;
    cell content;
};

/// What a command has to say. It is printed once the command is done, so that a failure prints only its message.
struct report {
    std::vector<fact> facts;
    std::vector<table> tables;
    /// Printed as it is. In JSON it is "text".
    std::string text;
    int exit_status = 0;
};

/// A cell as it is printed for people.
std::string text_of(const cell& content);
bool is_number(const cell& content);
/// False for a table with no rows, or one that is only for JSON.
bool is_shown(const table& t);

void print_text(std::ostream& out, const report& r);
void print_json(std::ostream& out, const report& r);

struct trace_event {
    std::string name;
    double microseconds = 0;
    std::vector<fact> details;
};

/// The events, end to end, in the trace format that Perfetto reads.
std::string trace_json(const std::vector<trace_event>& events);

} // namespace ingot::driver
