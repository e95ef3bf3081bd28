#pragma once

#include "targets/codegen/accesses.hpp"

/// What a body would cost with its lanes laid one way or another, found without emitting it. The unit is one vector
/// instruction.
namespace ingot::cpu {

using codegen::accesses;
using codegen::element_access;

/// How many of the accesses are neither the same in all lanes nor consecutive, and so need a gather or a scatter.
int count_scattered(const accesses& touched, int lanes);
/// The divisors of the quotients and remainders in the offsets whose dividend changes with `index`.
std::vector<expr> divisors_of(const accesses& touched, const expr& index);
std::vector<expr> divisors_of(const expr& e, const expr& index);

std::int64_t arithmetic_cost(instruction_ref ins);
std::int64_t arithmetic_cost(const module& body);
/// True if it has a division, an exponential or the like.
bool calls_functions(const module& body);
/// Of what a reduction's kernel does at each position; the rest is done once for a row.
std::int64_t cost_of_terms(const codegen::fused_kernel& source);

} // namespace ingot::cpu
