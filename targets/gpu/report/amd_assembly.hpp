#pragma once

#include "targets/gpu/report/listing.hpp"

#include <ingot/machine_code.hpp>

#include <map>
#include <optional>

namespace ingot::gpu {

struct amd_kernel {
    /// 9 for Vega and CDNA, 10 for RDNA1 and RDNA2, 11 for RDNA3 and 12 for RDNA4.
    int generation = 0;
    listing instructions;
    /// What `primitives::declare_ring` says, if the kernel has that.
    std::optional<int> ring_barriers;
};

/// Reads one kernel of LLVM's assembly.
amd_kernel parse_amd_assembly(std::string_view assembly);

/// The operations that share a counter and keep order with each other, apart from `scalar`, which keep none.
enum class amd_queue : std::uint8_t { memory, lds, scalar };

/// The count down to which an instruction waits, for each queue that it waits for.
std::map<amd_queue, int> waits_of(const listed_instruction& it);

/// In a loop, loads of the turn before may still be in flight.
instruction_mix count_amd_instructions(const listing& code, bool is_loop);

} // namespace ingot::gpu
