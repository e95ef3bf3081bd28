#pragma once

#include "targets/fused/fused_kernel.hpp"

/// What a body would cost with its lanes laid one way or another, found without emitting it. The unit is one vector
/// instruction.
namespace ingot::cpu {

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

/// What is read to compute the element `index` of an instruction that is not placed.
accesses reads_for(const fused::fused_kernel& source, instruction_ref ins, const tensor_index& index);
/// What the position `at` of the domain reads or writes, apart from a product's operands.
accesses accesses_of(const fused::fused_kernel& source, const tensor_index& at);

/// How many of the accesses are neither the same in all lanes nor consecutive, and so need a gather or a scatter.
int count_scattered(const accesses& touched, int lanes);
/// The divisors of the quotients and remainders in the offsets whose dividend changes with `index`.
std::vector<expr> divisors_of(const accesses& touched, const expr& index);

std::int64_t arithmetic_cost(instruction_ref ins);
std::int64_t arithmetic_cost(const module& body);

} // namespace ingot::cpu
