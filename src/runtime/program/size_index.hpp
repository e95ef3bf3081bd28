#pragma once

#include "src/base/expr_table.hpp"
#include "src/runtime/program/host_program.hpp"

namespace ingot::runtime {

/// The expressions of a program's launches and scratch buffers, in one table. A model's layers have the same few, so
/// planning a call for new sizes evaluates only those.
struct size_index {
    explicit size_index(const host_program& program);

    /// Stands for a `launch_variant`. Its grid and its arguments are positions in `sources`.
    struct variant {
        std::size_t binary = 0;
        expr_table::id guard = 0;
        std::array<std::uint32_t, 3> grid = {};
        std::vector<std::uint32_t> arguments;
    };
    struct totals {
        std::size_t launches = 0;
        std::size_t sources = 0;
    };
    using source = std::variant<expr_table::id, buffer_ref, fault_word>;

    expr_table table;
    /// The different numbers and addresses that launches take. Each stage has a range of its own.
    std::vector<source> sources;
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
