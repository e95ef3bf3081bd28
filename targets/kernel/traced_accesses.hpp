#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ingot::kernel {

/// One instruction's access to shared memory.
struct traced_access {
    /// For each lane: at most 16.
    int bytes = 0;
    bool writes = false;
    /// Of the lanes that give one.
    std::vector<std::uint32_t> addresses;
};

/// The accesses in the main loop of a GPU's kernel, given as optimised LLVM IR, or all if it has no loop. They are
/// those of the first warp of block 0 in the first turn, with every branch taken, every size 1,024 and all data 0.
/// Copies that pass through no register are left out.
std::vector<traced_access> trace_shared_accesses(const std::string& llvm_ir, int warp_size);

} // namespace ingot::kernel
