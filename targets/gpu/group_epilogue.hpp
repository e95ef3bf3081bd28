#pragma once

#include "targets/gpu/group_tiling.hpp"

namespace ingot::gpu {

/// Turns the sums of a team of warp groups into the kernel's results, in one of three ways.
///
/// - If the result has boxes, each thread finishes the sums that it holds, and its warp's bulk copies take them from
///   shared memory while the next tile is multiplied.
/// - Otherwise each warp passes its sums through shared memory, a chunk at a time, and finishes whole vectors of a row.
/// - Blocks that split the depth each finish some of the tile's rows. They send each other their sums, and add them in
///   the order of their ranks, so that results repeat bit for bit.
class group_epilogue {
public:
    group_epilogue(const block& here, const group_problem& problem, const group_tiling& tile);

    /// By one thread, before the others start.
    void initialize() const;

    /// Before the products, this starts loads of what the epilogue reads, as far as there are registers. `warp` counts
    /// the consumers' warps.
    void begin(const tile_corner& corner, const expr& warp);
    /// `sums` has those of each unit. `turn` counts the team's tiles.
    void finish(const std::vector<kernel::values>& sums, const expr& turn);
    /// After the last tile.
    void close() const;

private:
    /// Some columns of a warp's rows in one unit.
    struct chunk {
        int unit = 0;
        int column = 0;
        output_region region;
        /// Empty until its loads have begun.
        std::vector<output_vector> vectors;
    };

    std::vector<output_vector> held_pairs(const output_region& region) const;
    void start_loads(std::size_t number);
    kernel::value pair_of(const kernel::values& sums, int part, int column, int half) const;
    void store_boxes(const chunk& it, const kernel::values& sums, const kernel::buffer& place) const;
    void store_vectors(const chunk& it, const kernel::values& sums, const kernel::buffer& place) const;
    void exchange(const std::vector<kernel::values>& sums) const;
    expr row_in_tile(int unit) const;

    const block* here_;
    const group_problem* problem_;
    group_tiling tile_;
    contract_epilogue writer_;
    int width_;
    kernel::buffer memory_;
    kernel::buffer mbarrier_;
    kernel::buffer map_;
    expr lane_;
    /// How many chunks' loads are in flight.
    std::size_t ahead_ = 0;

    tile_corner corner_;
    expr warp_;
    std::vector<chunk> chunks_;
};

} // namespace ingot::gpu
