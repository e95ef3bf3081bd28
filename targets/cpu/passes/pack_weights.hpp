#pragma once

#include <ingot/module.hpp>

namespace ingot {

struct panel_shape {
    /// The columns in one panel.
    std::int64_t width = 1;
    /// How many neighbours along K lie together, as one word of the processor's dot instruction.
    std::int64_t depth = 1;
};

/// Lays out each constant right operand of a product as panels: [..., K, N] is stored as
/// [..., N / width, K / depth, width, depth], with zeros to fill the last panel and word. Views turn that back into the
/// operand, so the program means what it did, and a kernel that walks down a panel reads contiguous memory. Any other
/// user of the constant keeps the original.
///
/// An operand that is decoded from constant bytes stays so. Its codes, scales and zero points each become panels, for
/// all their users.
struct pack_weights {
    std::function<panel_shape(instruction_ref product)> panels_for;

    static std::string name() { return "pack_weights"; }
    void apply(module& m) const;
};

} // namespace ingot
