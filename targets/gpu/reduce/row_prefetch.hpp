#pragma once

#include "targets/gpu/block.hpp"

namespace ingot::gpu {

/// What a thread reads while its block takes one row after another. What is the same for every row is loaded once.
/// The rows themselves come through a ring in shared memory, some turns ahead; each thread reads back only what it
/// copied, so the ring needs no barrier.
class row_prefetch {
public:
    /// What the thread reads at a turn.
    struct turn_positions {
        std::vector<codegen::position> vectors;
        /// Its element at the edge of a ragged row.
        std::optional<codegen::position> edge;
    };
    using positions_at = std::function<turn_positions(const expr& turn)>;

    /// Starts on the first of the block's `turns` rows.
    row_prefetch(const block& here, positions_at positions, expr turns, int stages);

    /// Runs `body` for each turn, with what that turn reads handed to the emitter.
    void for_each_turn(const std::function<void(const expr& turn)>& body) const;

private:
    struct stream {
        instruction_ref ins;
        kernel::buffer ring;
        int lanes;
    };
    struct fixture {
        instruction_ref ins;
        std::vector<codegen::position> positions;
        /// In registers, or if this is empty in the thread's own slots of `memory`.
        kernel::values vectors;
        stream memory;
    };

    /// Shared memory for this many turns of `ins`, if there is room.
    std::optional<stream> allocate(instruction_ref ins, int lanes, int turns) const;
    void hold(instruction_ref read, int& free_register_bytes);
    kernel::value read_back(const stream& from, const expr& turn, std::size_t step) const;
    void fetch(const expr& turn) const;
    /// Single elements are too small to copy, so they wait in registers, one turn ahead.
    kernel::values load_edges(const expr& turn) const;
    kernel::value slot(const stream& of, const expr& turn, std::size_t step) const;

    const block* here_;
    positions_at positions_;
    expr turns_;
    int stages_;
    std::size_t steps_ = 0;
    std::vector<instruction_ref> reads_;
    std::vector<stream> streams_;
    std::vector<fixture> fixtures_;
};

/// The loads and views that a reduce kernel reads at each position of its domain.
std::vector<instruction_ref> reads_at_each_position(const codegen::fused_kernel& source);

} // namespace ingot::gpu
