#pragma once

#include <ingot/kernel.hpp>

/// Atomics on a GPU's global or shared memory. They take a uint32 or a uint64, order no other access, and give nothing
/// back, so a kernel's result cannot depend on which thread came first.
namespace ingot::kernel {

void atomic_add(const buffer& to, const value& x);
void atomic_max(const buffer& to, const value& x);

} // namespace ingot::kernel
