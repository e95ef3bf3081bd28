#pragma once

#include <ingot/module.hpp>

#include <functional>

namespace ingot::passes {

/// Replaces each product, softmax and product with the ops of `fused_attention.hpp`, which become one kernel.
struct find_attention {
    /// Whether the target has a kernel for operands of a type, with these sizes of a query and of a value, and with up
    /// to so many queries for each head.
    std::function<bool(element_type type, std::int64_t depth, std::int64_t width, std::int64_t queries)> has_kernel =
        [](element_type, std::int64_t, std::int64_t, std::int64_t) { return true; };
    /// With few queries, the keys are split into parts until there are about this many blocks. A second kernel then
    /// merges the parts. With more than 1, a ragged batch is balanced too.
    std::int64_t blocks = 1;

    static std::string name() { return "find_attention"; }
    void apply(module& m) const;
};

} // namespace ingot::passes
