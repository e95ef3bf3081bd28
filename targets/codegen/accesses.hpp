#pragma once

#include "targets/codegen/fused_kernel.hpp"

/// The memory that a body touches, found without emitting it.
namespace ingot::codegen {

/// One element that is read or written.
struct element_access {
    instruction_ref tensor = nullptr;
    expr offset;
    /// Which output it is, if it is written.
    std::optional<std::size_t> output;

    /// True if the offset comes from a lookup. It then only shows what it changes with, and cannot be evaluated.
    bool depends_on_data() const;
};
using accesses = std::vector<element_access>;

/// The `r` for which `offset` is `something + lane / r`, so that each of a few neighbours serves `r` lanes; else 0.
int lanes_per_element(const expr& offset, int lanes);

/// What is read to compute the element `index` of an instruction that is not placed.
accesses reads_for(const fused_kernel& source, instruction_ref ins, const tensor_index& index);
/// What the position `at` of the domain reads or writes, apart from a product's operands.
accesses accesses_of(const fused_kernel& source, const tensor_index& at);

} // namespace ingot::codegen
