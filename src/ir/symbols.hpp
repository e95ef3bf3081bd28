#pragma once

#include <ingot/module.hpp>

/// Which instructions give symbols their values, and which use them. No edge joins the two: a symbol is in scope from
/// the instruction that defines it to the end of its module, submodules included.
namespace ingot {

using symbol_visitor = std::function<void(const expr&)>;

/// What the op lists in its attribute `defines`, if it has one.
std::vector<expr> symbols_defined_by(instruction_ref ins);

/// Visits each symbol in the shape, the attributes and the submodules, perhaps several times.
void for_each_symbol(instruction_ref ins, const symbol_visitor& visit);

/// An error if a symbol is used out of its scope, has two ranges, or is defined where it has a value already.
void expect_bound_symbols(const module& m);

} // namespace ingot
