#pragma once

#include <cstdint>

namespace ingot::sim {

/// One thread's load or store.
struct memory_access {
    int thread = 0;
    std::uint64_t address = 0;
    std::uint32_t bytes = 0;
    /// What the kernel promised; a power of two.
    std::uint32_t alignment = 1;
    bool writes = false;
    bool is_atomic = false;

    bool is_aligned() const { return (address & (alignment - 1)) == 0; }
    bool lies_within(std::uint64_t start, std::uint64_t size) const {
        return address - start <= size && bytes <= size - (address - start);
    }
};

} // namespace ingot::sim
