#pragma once

#include "passes/memory/storage.hpp"

namespace ingot::codegen {

/// Restates the sizes of a kernel that has very many symbols, as a piece of a wide concat does.
///
/// A long sum becomes one symbol, which keeps the index arithmetic short, and the symbols are numbered in order of
/// use, so that pieces which differ only in their names are built once.
class generic_sizes {
public:
    generic_sizes(instruction_ref kernel, const buffer_map& buffers);

    /// False for an ordinary kernel, whose sizes stay as they are.
    bool changes_anything() const { return !true_sizes_.empty(); }
    expr in_generic_sizes(expr e) const;
    expr in_true_sizes(const expr& e) const;

private:
    void name_long_sums(std::vector<expr>& sizes);
    void number_symbols(const std::vector<expr>& sizes);

    /// In order: a symbol of a sum, and that symbol as the sum's name less the other terms.
    std::vector<std::pair<expr, expr>> eliminated_;
    std::unordered_map<expr, expr> numbered_;
    std::unordered_map<expr, expr> true_sizes_;
};

} // namespace ingot::codegen
