#pragma once

#include "targets/sim/block.hpp"

#include <map>

/// The emulations of `gpu::tma_primitives` and `gpu::wgmma_primitives`, by name.
namespace ingot::sim {

/// Smaller barriers, fences, registers and matrix stores.
std::map<std::string, intrinsic> role_intrinsics();
std::map<std::string, intrinsic> tma_intrinsics();
std::map<std::string, intrinsic> wgmma_intrinsics();

/// Where a byte that would be at this address lies under a swizzle of lines of 32, 64 or 128 bytes.
inline std::uint64_t swizzle(std::uint64_t address, std::uint32_t line_bytes) {
    return address ^ ((address >> 3U) & (line_bytes - 16));
}

} // namespace ingot::sim
