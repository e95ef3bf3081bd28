#pragma once

#include <ingot/kernel.hpp>

/// Programmatic dependent launch: a kernel starts while the one before it still runs, and waits for that one's end only
/// where it first needs to. Its start, its index arithmetic and its first loads of weights then cost no time.
namespace ingot::kernel {

bool can_overlap(const machine& target);

/// Lets the kernel start early, and the next one too. `is_constant` tells for each parameter that no kernel writes to
/// its buffer. `compile` puts a wait ahead of every access to another one, outside loops and as late as one wait can
/// serve all that follow.
void overlap_launches(function& f, std::vector<bool> is_constant);

/// For a kernel that starts many loads long before it uses them. To save registers, NVIDIA's compiler would move them
/// down to their uses, and past the wait. The kernel then takes as many registers as that needs.
void keep_loads_early(function& f);

/// Waits here instead, which lets different branches wait at different times. It does nothing unless `can_overlap`.
void await_earlier_kernel(function& f);

} // namespace ingot::kernel
