#pragma once

#include <ingot/program.hpp>

/// A program in the forms of other tools.
namespace ingot {

/// Prints a C++ file whose `create_program()` builds this program again, with every bit of its literals.
void print_cpp(std::ostream& out, const program& p);
/// The same as a Python module.
void print_python(std::ostream& out, const program& p);

/// Writes the text form to a file, with the guarantees of `executable::save`.
void save_text(const program& p, const std::string& path);

/// Writes a file in ONNX's format for a viewer such as Netron. Its ops are Ingot's own, so nothing can run it, and its
/// long literals have only their shapes.
void write_netron(std::ostream& out, const program& p);

} // namespace ingot
