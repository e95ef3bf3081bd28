#pragma once

#include "targets/kernel/toolchain/foreign_types.hpp"

namespace ingot::kernel {

/// Replaces a GPU kernel, in a module that now has the host's data layout, by the form that simulation.hpp describes.
/// The kernel has no masked accesses.
void retarget_to_simulator(llvm::Function& kernel, int threads, int cluster_blocks);

} // namespace ingot::kernel
