#pragma once

#include "src/ir/text_lexer.hpp"

#include <ingot/argument.hpp>

/// A literal's elements, between braces. One element stands for all. An element that no decimal number gives, such
/// as a NaN with a payload, is written as its bits in hexadecimal.
namespace ingot::text {

literal read_elements(lexer& source, const shape& s);

/// Writes `...` in place of the elements past the first `most`.
void write_elements(std::ostream& out, const literal& values, std::size_t most);

} // namespace ingot::text
