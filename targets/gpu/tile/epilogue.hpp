#pragma once

#include "targets/gpu/tile/output_writer.hpp"
#include "targets/gpu/tile/tile.hpp"
#include "targets/gpu/tile/tma_matrix.hpp"

namespace ingot::gpu {

/// How accumulators become a kernel's results. Each warp works through its own in *chunks*, so that shared memory does
/// not limit the tile.
enum class store_means : std::uint8_t {
    /// Each lane finishes and stores what it holds. For layouts that give it runs of a row.
    registers,
    /// Each lane finishes what it holds, and TMA takes the warp's chunk from shared memory while the next tile begins.
    tma,
    /// A chunk passes through shared memory, so that each lane finishes whole vectors of a row.
    shared,
    /// Warps or blocks have split K. They add their partial results in a fixed order, so results repeat bit for bit.
    split_k,
};

struct epilogue_plan {
    store_means means = store_means::registers;
    /// The block's tile, and how many cores have such a tile. A warp's accumulators have those side by side.
    cell size;
    int cores = 1;
    /// Of the elements in shared memory: the output's for TMA, and otherwise the accumulators'.
    element_type type = float_type;
    /// Those that finish the tile, or with several tiles at a time, all of theirs.
    int warps = 1;

    cell chunk;
    /// With TMA: the output, and the chunks that each warp can have on their way out.
    std::optional<tma_matrix> output;
    int buffers = 1;
    /// If set, what the epilogue reads is loaded ahead, into about this many registers.
    std::optional<int> spare_registers;

    int splits = 1;
    /// If true, it is the blocks of a cluster that split K, and each finishes some of the rows.
    bool splits_in_cluster = false;
    /// Then this many neighbouring splits lie in each block.
    int splits_in_block = 1;

    int shared_bytes() const;
};

class epilogue {
public:
    /// Is given, for each core, the accumulators of a vector from each of the splits.
    using definer = std::function<void(const output_vector&, const std::vector<kernel::values>&)>;

    /// `memory` has the plan's bytes, at a multiple of 1,024. It may be the ring's, if a barrier lies between.
    epilogue(const block& here, epilogue_plan plan, tile_layout accumulators, const kernel::buffer& memory = {});

    /// In a kernel with a producer: by one thread before the others start, and by all consumers after the last tile.
    void initialize() const;
    void close() const;

    /// Turns to a tile, and starts loads. The warp's accumulators begin at `corner`; `warp` counts the plan's.
    void begin(const output_window& window, const coordinates& corner, const expr& warp = 0, const expr& split = 0);
    /// With `registers`, instead: starts the loads for the first row, of which the others share those by column.
    void start_row(const output_window& window, const coordinates& corner);
    /// `turn` counts the warp's tiles. Without `define`, the cores are the sums over the splits.
    void finish(const tile& accumulators, const expr& turn = 0, const definer& define = {});

private:
    struct chunk {
        cell first;
        output_region region;
        /// Empty until its loads have begun.
        std::vector<output_vector> vectors;
    };

    std::vector<output_vector> held_vectors(const cell& first, const cell& size, int lanes) const;
    shared_layout layout_of(const cell& size) const;
    void start_chunk(std::size_t number);

    std::vector<output_vector> held_row(int row) const;
    void from_registers(const core_definer& define) const;
    void trade_pairs(const std::vector<output_vector>& pairs, int row) const;
    void by_tma(const chunk& it, const kernel::buffer& place, const core_definer& define) const;
    void through_shared(const chunk& it, const kernel::buffer& place, const tile& accumulators,
                        const definer& define) const;
    void add_splits(const tile& accumulators, const definer& define) const;

    const block* here_;
    epilogue_plan plan_;
    tile_layout layout_;
    /// Of one core, in one warp.
    int columns_;
    kernel::buffer memory_;
    kernel::buffer mbarrier_;
    kernel::buffer descriptor_;
    /// How many chunks' loads are in flight.
    std::size_t ahead_ = 0;

    output_window window_;
    coordinates corner_;
    expr warp_;
    expr split_;
    std::vector<chunk> chunks_;
};

} // namespace ingot::gpu
