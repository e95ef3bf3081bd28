#include "targets/gpu/arch/multiprocessor.hpp"

#include <algorithm>

namespace ingot::gpu {

std::vector<int> shared_banks::phase(int warp_size, int access_bytes, bool writes) const {
    if (access_bytes == 16 && !writes && !wide_read_phase.empty())
        return wide_read_phase;
    std::vector<int> bits;
    for (int bit = 1; bit < std::min(warp_size, bytes(writes) / std::max(access_bytes, 4)); bit *= 2)
        bits.push_back(bit);
    return bits;
}

int multiprocessor::resident_blocks(int warps, int thread_registers, int block_shared_bytes) const {
    const int granules = std::max((thread_registers + register_granule - 1) / register_granule, 1);
    const int by_warps = std::min(most_warps, registers / (granules * register_granule)) * simds / warps;
    return std::min(by_warps, shared_bytes / std::max(block_shared_bytes, 1));
}

} // namespace ingot::gpu
