#pragma once

#include "targets/gpu/block.hpp"
#include "targets/gpu/contraction.hpp"

namespace ingot::gpu {

/// Where a tile begins in a product.
struct tile_corner {
    tensor_index batch;
    expr m;
    expr n;
};

/// The order of a product's tiles: batches, then bands of rows, then along n, then down the band. Tiles that are
/// multiplied at the same time thus share their operands in the cache.
class tile_schedule {
public:
    /// The blocks of a cluster take `cluster_m` by `cluster_n` neighbouring tiles, which count as one.
    tile_schedule(const contraction& product, int m, int n, int band_rows, int cluster_m = 1, int cluster_n = 1);

    expr count() const { return ingot::product(batch_) * tiles_m_ * tiles_n_; }
    /// Each coordinate is bound on its own, which keeps the divisions that find it out of every later index.
    tile_corner corner(fused::index_values& indices, const expr& number, const expr& rank = 0) const;

private:
    std::vector<expr> batch_;
    int m_;
    int n_;
    int cluster_m_;
    int cluster_n_;
    expr tiles_m_;
    expr tiles_n_;
    std::int64_t band_;
};

} // namespace ingot::gpu
