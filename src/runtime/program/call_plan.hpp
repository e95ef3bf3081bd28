#pragma once

#include "src/runtime/program/loaded_program.hpp"

namespace ingot::runtime {

/// The addresses that may differ between calls of the same sizes. Entry 0 is 0, so that a number is an offset from it.
class address_table {
public:
    static constexpr std::size_t zero = 0;
    static constexpr std::size_t scratch = 1;
    static std::size_t input(std::size_t index) { return 2 + index; }
    static std::size_t output(const host_program& program, std::size_t index) {
        return input(program.inputs.size()) + index;
    }

    static std::size_t variable(const host_program& program, std::size_t index) {
        return output(program, program.outputs.size()) + index;
    }

    explicit address_table(const host_program& program) : entries_(variable(program, program.variables.size())) {}

    std::uint64_t& operator[](std::size_t entry) { return entries_[entry]; }
    std::uint64_t operator[](std::size_t entry) const { return entries_[entry]; }

private:
    std::vector<std::uint64_t> entries_;
};

/// An offset from an entry of an `address_table`.
struct planned_value {
    std::size_t base = address_table::zero;
    std::uint64_t offset = 0;

    std::uint64_t in(const address_table& addresses) const { return addresses[base] + offset; }
};

/// Where a buffer lies that is not in scratch memory.
planned_value place_of(const loaded_program& loaded, const buffer_ref& buffer);

/// A view of `call_plan::values`.
struct planned_values {
    std::span<const planned_value> all;
    /// The position in `size_index::sources` for which the first stands.
    std::size_t first_source = 0;

    const planned_value& operator[](std::size_t source) const { return all[source - first_source]; }
};

struct planned_launch {
    /// Into `executable::kernels()`.
    std::size_t position = 0;
    const launch_step* step = nullptr;
    const launch_variant* variant = nullptr;
    const loaded_kernel* kernel = nullptr;
    std::array<std::int64_t, 3> grid = {};
    const size_index::variant* sources = nullptr;
    planned_values values;
    /// Only for a device that is the host.
    std::vector<std::uint64_t> extents;
    /// False if it only uses weights and scratch memory.
    bool has_callers_tensors = false;

    /// Makes `work` this launch at these addresses. Returns false if it was that already.
    bool resolve(const address_table& addresses, launch& work) const;
};

/// Launches with nothing between them, which replay as one graph.
struct stretch {
    std::vector<planned_launch> launches;
    /// The position and the binary of each. Stretches with the same can share a graph.
    std::vector<std::size_t> signature;
    /// No other stretch has the same, and none has 0.
    std::uint64_t serial = 0;
};

struct planned_copy {
    planned_value to;
    planned_value from;
    std::size_t bytes = 0;

    void queue(device& where, const address_table& addresses, void* stream) const;
};

/// A buffer in scratch memory that has `guard_bytes` of its own on either side.
struct guarded_buffer {
    static constexpr std::size_t guard_bytes = 1024;

    buffer_ref buffer;
    std::size_t offset = 0;
    std::size_t bytes = 0;
};

/// A host program with every expression evaluated, for one session and one set of sizes.
struct call_plan {
    call_plan() = default;
    call_plan(call_plan&&) = default;
    call_plan& operator=(call_plan&&) = default;

    symbol_values sizes;
    std::vector<shape> outputs;
    std::vector<std::variant<stretch, planned_copy>> steps;
    /// One for each of the call's or the stage's `size_index::sources`, and 0 for those that no launch takes.
    std::vector<planned_value> values;
    /// A multiple of the allocation's alignment.
    std::size_t scratch_bytes = 0;
    /// With `guard_memory`: every scratch buffer, and a stand-in for each output, which the last steps copy out.
    std::vector<guarded_buffer> guarded;
};

call_plan plan_call(const loaded_program& loaded, symbol_values sizes, const std::uint32_t* fault);
/// The plan of one stage, which has no outputs. `sizes` need only have the stage's own symbols.
call_plan plan_stage(const loaded_program& loaded, const stage_step& stage, symbol_values sizes,
                     const std::uint32_t* fault);

} // namespace ingot::runtime
