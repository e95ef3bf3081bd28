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

} // namespace ingot
