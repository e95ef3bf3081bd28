#pragma once

#include <ingot/module.hpp>

namespace ingot {

/// Lays out each constant right operand of a product as panels: [..., K, N] is stored as [..., N / width, K, width],
/// with zeros to fill the last panel. Views turn that back into the operand, so the program means what it did, and a
/// kernel that walks down a panel reads contiguous memory. Any other user of the constant keeps the original.
struct pack_weights {
    /// The columns in one panel of an operand that has this type and this many columns.
    std::function<std::int64_t(element_type type, std::int64_t columns)> panel_width;

    static std::string name() { return "pack_weights"; }
    void apply(module& m) const;
};

/// The matrices of an operand, before a broadcast repeats them along the batch.
instruction_ref without_batch_broadcast(instruction_ref operand);
/// The literal behind `ins`, then the views that lead from it to `ins`. It is empty unless each of those only
/// rearranges, pads or drops elements, at sizes that are fixed.
std::vector<instruction_ref> views_of_literal(instruction_ref ins);
argument evaluate_views(const std::vector<instruction_ref>& chain);

} // namespace ingot
