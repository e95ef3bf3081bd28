#pragma once

#include "src/base/expr_table.hpp"
#include "src/runtime/program/host_program.hpp"

namespace ingot::runtime {

/// The expressions of a program's launches and scratch buffers, in one table. A model's layers have the same few, so
/// planning a call for new sizes is mostly copying.
struct size_index {
    explicit size_index(const host_program& program);

    /// Stands for a `launch_variant`.
    struct variant {
        std::size_t binary = 0;
        expr_table::id guard = 0;
        std::array<expr_table::id, 3> grid = {};
        /// With 0 for those that are addresses.
        std::vector<expr_table::id> arguments;
        /// Which those are, each with its buffer unless it is the fault word.
        std::vector<std::pair<std::size_t, std::optional<buffer_ref>>> addresses;
    };
    struct totals {
        std::size_t launches = 0;
        /// If each takes its variant that has the most.
        std::size_t most_arguments = 0;
    };

    expr_table table;
    /// For each step; none unless it is a launch.
    std::vector<std::vector<variant>> variants;
    /// For each step, and for the end.
    std::vector<totals> before_step{totals{}};
    std::vector<expr_table::id> scratch_bytes;
    /// The slot of each scratch buffer, numbered from 0 without gaps.
    std::vector<std::size_t> scratch_slots;
    std::size_t slot_count = 0;
};

} // namespace ingot::runtime
