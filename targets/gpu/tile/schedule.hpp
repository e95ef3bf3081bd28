#pragma once

#include "targets/gpu/block.hpp"

namespace ingot::gpu {

/// A kernel's tiles. They go by batch, then by bands of rows, then along the columns, then down the band, then by part.
/// Tiles that are under way at the same time thus share their operands in the cache.
struct tile_grid {
    std::vector<expr> batch;
    expr rows = 1;
    expr columns = 1;
    /// The rows in a band.
    std::int64_t band = 1;
    /// Of K, each of which is a tile of its own.
    expr parts = 1;

    /// The neighbouring blocks that take each tile together, as a cluster does.
    expr team = 1;
    /// If set, blocks stay and take tile after tile. It gives the teams that a number of multiprocessors holds.
    std::function<expr(const expr& multiprocessors)> resident;
    /// Every other round goes backwards, which evens out tiles that grow shorter.
    bool snakes = false;
    /// Neighbouring tiles go to one chiplet, whose cache they share. Only for tiles that all take as long.
    bool keeps_to_chiplets = false;

    /// If set, it emits the number of matrices that need tiles, of a batch with one dimension. The bands then run on
    /// from matrix to matrix, since neighbours mostly share their right operand.
    std::function<kernel::value(codegen::emitter&)> used_matrices;

    expr count() const { return product(batch) * rows * columns * parts; }
};

/// Each coordinate is bound on its own, which keeps the divisions that find it out of every later index.
struct tile_place {
    tensor_index batch;
    expr row;
    expr column;
    expr part;
};

/// Hands tiles to blocks.
class tile_schedule {
public:
    tile_schedule(const chip& target, tile_grid grid);

    expr blocks() const { return teams_ * grid_.team; }
    bool is_persistent() const { return teams_ != grid_.count(); }

    /// Within its team.
    expr rank(const block& here) const { return here.number % grid_.team; }
    /// How many tiles the block takes, and which. Past the last turn it is some other tile.
    expr turns(const block& here) const;
    tile_place place(const block& here, const expr& turn = 0, bool may_be_past = false) const;

private:
    expr number(const block& here, const expr& turn) const;
    /// With `used_matrices`: the rows of tiles in all of those.
    kernel::value used_rows(const block& here) const;
    tile_place place_among_used(const block& here, const expr& turn) const;

    tile_grid grid_;
    expr teams_;
    int chiplets_;
};

} // namespace ingot::gpu
