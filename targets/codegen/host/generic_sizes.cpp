#include "targets/codegen/host/generic_sizes.hpp"

#include "src/base/expr_node.hpp"

#include <algorithm>
#include <unordered_set>

namespace ingot::codegen {
namespace {

constexpr std::size_t most_ordinary_symbols = 16;

bool is_long(const expr& size) { return size.terms().size() > most_ordinary_symbols / 2; }

/// The dimensions of its tensors, then their places in their buffers, then the buffers' dimensions.
std::vector<expr> sizes_of(instruction_ref kernel, const buffer_map& buffers) {
    std::vector<instruction_ref> tensors = kernel->inputs();
    std::ranges::copy(results_of(kernel), std::back_inserter(tensors));
    std::vector<expr> sizes;
    for (instruction_ref tensor : tensors)
        std::ranges::copy(tensor->dims(), std::back_inserter(sizes));
    for (const auto part : {&storage::origin, &storage::dims})
        for (instruction_ref tensor : tensors)
            std::ranges::copy(buffers.storage_of(tensor).*part, std::back_inserter(sizes));
    return sizes;
}

void add_symbols(const expr& size, std::unordered_set<expr>& symbols) {
    std::ranges::copy(size.symbols(), std::inserter(symbols, symbols.end()));
}

expr replaced(const expr& e, const std::unordered_map<expr, expr>& replacements) {
    return e.transform([&](const expr& symbol) {
        const auto found = replacements.find(symbol);
        return found == replacements.end() ? symbol : found->second;
    });
}

} // namespace

generic_sizes::generic_sizes(instruction_ref kernel, const buffer_map& buffers) {
    std::vector<expr> sizes = sizes_of(kernel, buffers);
    std::unordered_set<expr> symbols;
    for (const expr& size : sizes)
        add_symbols(size, symbols);
    if (symbols.size() <= most_ordinary_symbols)
        return;
    name_long_sums(sizes);
    number_symbols(sizes);
}

// Solving a sum for one of its symbols is a change of variables, so it is right wherever that symbol occurs. The other
// terms cancel wherever they come with it.
void generic_sizes::name_long_sums(std::vector<expr>& sizes) {
    const std::vector<expr> given = sizes;
    std::unordered_set<expr> needed;
    for (const expr& size : sizes)
        if (!is_long(size))
            add_symbols(size, needed);
    const auto is_spare = [&](const expr_term& term) {
        return to_expr(term).is_symbol() && !needed.contains(to_expr(term));
    };
    for (std::size_t i = 0; i < sizes.size(); ++i) {
        const expr sum = sizes[i];
        const auto spare = is_long(sum) ? std::ranges::find_if(sum.terms(), is_spare) : sum.terms().end();
        if (spare == sum.terms().end())
            continue;
        // One range for sums of any length lets their kernels be equal.
        const expr name = expr::symbol(to_text("#sum", i), given[i].range().low >= 0 ? interval{.low = 0} : interval{});
        needed.insert(name);
        true_sizes_.emplace(name, given[i]);
        const auto& [symbol, solved] = eliminated_.emplace_back(to_expr(*spare), name - sum + to_expr(*spare));
        for (expr& size : sizes)
            size = size.substitute(symbol, solved);
    }
}

void generic_sizes::number_symbols(const std::vector<expr>& sizes) {
    for (const expr& size : sizes) {
        for (const expr& symbol : size.symbols()) {
            // A kernel's key has only the names of its symbols, while its code relies on their ranges.
            const interval range = symbol.range();
            const expr number =
                expr::symbol(to_text("#size", numbered_.size(), ':', range.low, ':', range.high), range);
            if (numbered_.emplace(symbol, number).second)
                true_sizes_.emplace(number, in_true_sizes(symbol));
        }
    }
}

expr generic_sizes::in_generic_sizes(expr e) const {
    for (const auto& [symbol, solved] : eliminated_)
        e = e.substitute(symbol, solved);
    return replaced(e, numbered_);
}

expr generic_sizes::in_true_sizes(const expr& e) const { return changes_anything() ? replaced(e, true_sizes_) : e; }

} // namespace ingot::codegen
