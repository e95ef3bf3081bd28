#pragma once

#include <ingot/program.hpp>

/// The text form of a program. `out << p` prints it in full.
namespace ingot {

struct text_options {
    /// Replaces the ranges of these symbols. A range of one value pins the symbol to that number.
    std::map<std::string, interval> dim_params;
};

/// Reads the text form. An error gives the line and column.
program parse_text(std::string_view text, const text_options& options = {});
program parse_text_file(const std::string& path, const text_options& options = {});

/// Prints the text form for people to read: long literals are cut short, so the result may not parse back.
void print_abbreviated(std::ostream& out, const program& p);

/// Prints the program in Graphviz's dot language.
void print_graphviz(std::ostream& out, const program& p);

} // namespace ingot
