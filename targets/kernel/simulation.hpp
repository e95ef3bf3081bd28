#pragma once

#include <cstdint>

/// How a kernel that was compiled for a `simulated` machine meets the simulator.
///
/// It is a host shared object. Its entry point runs one GPU thread, and calls back for each access to global or shared
/// memory and for each of the chip's intrinsics.
namespace ingot::kernel {

/// `writes` below is 0 for a load, 1 for a store, or this.
inline constexpr std::int32_t atomic_write = 2;

/// In place of a parameter's number, where the optimiser merged accesses to several buffers.
inline constexpr std::int32_t any_parameter = -1;

/// An address among the operands of an intrinsic. In shared memory, it is an offset.
struct simulated_address {
    std::uint64_t address;
    std::int64_t parameter;
};

/// The calls back. The first two check an access, and give the host's address for it.
struct simulated_thread {
    void* (*access_global)(simulated_thread*, std::uint64_t address, std::uint32_t bytes, std::uint32_t alignment,
                           std::int32_t writes, std::int32_t parameter);
    void* (*access_shared)(simulated_thread*, std::uint64_t offset, std::uint32_t bytes, std::uint32_t alignment,
                           std::int32_t writes);
    /// `site` numbers the kernel's calls of intrinsics. Operands and results are packed in order, with no padding.
    void (*call)(simulated_thread*, std::int32_t site, const char* operands, char* results);
};

using simulated_entry = void (*)(const std::uint64_t* arguments, simulated_thread*);

/// The object exports one of these, under the name `simulated_kernel_symbol`.
struct simulated_kernel {
    std::int32_t threads;
    std::int32_t cluster_blocks;
    std::int32_t parameters;
    /// The name of the intrinsic or instruction at each site, and a space after each.
    const char* intrinsics;
};
inline constexpr const char* simulated_kernel_symbol = "ingot.simulated_kernel";
/// It may also export a byte for each parameter, which is 1 if that is a constant in the sense of `overlap_launches`.
inline constexpr const char* simulated_constants_symbol = "ingot.constant_parameters";

} // namespace ingot::kernel
