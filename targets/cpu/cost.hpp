#pragma once

#include "targets/fused/fused_kernel.hpp"

/// What a body would cost with its lanes laid one way or another, found without emitting it. The unit is one vector
/// instruction.
namespace ingot::cpu {

/// The offset of each element that is read to compute the element `index` of an instruction that is not placed.
std::vector<expr> offsets_read(const fused::fused_kernel& source, instruction_ref ins, const tensor_index& index);
/// The offset of each element that the position `at` of the domain reads or writes, apart from a product's operands.
std::vector<expr> offsets_touched(const fused::fused_kernel& source, const tensor_index& at);

/// How many of the offsets are neither the same in all lanes nor consecutive, and so need a gather or a scatter.
int count_scattered(const std::vector<expr>& offsets, int lanes);
/// The divisors of the quotients and remainders in `offsets` whose dividend changes with `index`.
std::vector<expr> divisors_of(const std::vector<expr>& offsets, const expr& index);

std::int64_t arithmetic_cost(instruction_ref ins);
std::int64_t arithmetic_cost(const module& body);

} // namespace ingot::cpu
