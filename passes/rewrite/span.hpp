#pragma once

#include <ingot/module.hpp>

namespace ingot {

/// The instructions from the first member of a subgraph to the last, with the others that lie among them. Literals do
/// not count as members here. An error if there is no member, or if one cannot be copied out of its module.
std::vector<instruction_ref> span_of(const std::vector<instruction_ref>& members);

} // namespace ingot
