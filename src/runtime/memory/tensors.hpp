#pragma once

#include "src/runtime/device/device.hpp"

#include <bit>

/// Where tensors lie in memory, and moving them between the host and a device.
namespace ingot::runtime {

inline std::uint64_t address_of(const void* pointer) { return std::bit_cast<std::uintptr_t>(pointer); }
inline char* pointer_to(std::uint64_t address) { return std::bit_cast<char*>(static_cast<std::uintptr_t>(address)); }

/// The first offset from `offset` on at which a buffer may start within an allocation.
inline std::size_t align_up(std::size_t offset) {
    constexpr std::size_t unit = device::allocation_alignment;
    return (offset + unit - 1) / unit * unit;
}

/// From a tensor's lowest byte up to, not including, its highest.
struct address_range {
    std::uint64_t begin = 0;
    std::uint64_t end = 0;

    bool empty() const { return begin == end; }
    bool overlaps(const address_range& other) const {
        return !empty() && !other.empty() && begin < other.end && other.begin < end;
    }
};
address_range extent_of(const argument& tensor);

/// True if the tensor is in memory that this device's kernels can use.
bool lies_on(const argument& tensor, device_id where);

argument allocate_on(device& where, const shape& s);
/// These give row-major tensors, and wait for the default stream.
argument upload(device& where, const argument& host);
argument download(device& where, const argument& tensor);

/// Sets `work`'s grid and arguments, so that `host_program::strided_copy` writes `tensor` row-major to `to`.
/// Returns false if the tensor has too many dimensions, even after those that can be merged are.
bool describe_strided_copy(const argument& tensor, void* to, std::uint32_t threads, launch& work);

} // namespace ingot::runtime
