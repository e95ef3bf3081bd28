#include "targets/gpu/tile_schedule.hpp"

#include <algorithm>

namespace ingot::gpu {

tile_schedule::tile_schedule(const contraction& product, int m, int n, int band_rows, int cluster_m, int cluster_n)
    : batch_(product.batch), m_(m), n_(n), cluster_m_(cluster_m), cluster_n_(cluster_n),
      tiles_m_(ceil_div(product.left.rows, m * cluster_m)), tiles_n_(ceil_div(product.right.rows, n * cluster_n)),
      band_(
          std::clamp<std::int64_t>(band_rows / (m * cluster_m), 1, std::max<std::int64_t>(tiles_m_.range().high, 1))) {
    // With few columns, the tiles under way span whole rows anyway.
    if (tiles_n_.range().high <= 4)
        band_ = 1;
}

tile_corner tile_schedule::corner(fused::index_values& indices, const expr& number, const expr& rank) const {
    const auto bound = [&](const expr& i, const expr& extent) { return indices.bind(indices.evaluate(i), extent); };
    std::vector<expr> grid = batch_;
    grid.push_back(tiles_m_ * tiles_n_);
    const tensor_index at = delinearize(number, grid);
    tile_corner corner;
    for (std::size_t i = 0; i < batch_.size(); ++i)
        corner.batch.push_back(bound(at[i], grid[i]));

    const expr within = bound(at.back(), grid.back());
    const expr top = bound(within / (tiles_n_ * band_), ceil_div(tiles_m_, band_)) * band_;
    const expr in_band = within % (tiles_n_ * band_);
    // The last band may be lower.
    const expr height = tiles_m_ % band_ == 0 ? band_ : min(tiles_m_ - top, band_);
    const expr row = bound(top + in_band % height, tiles_m_);
    const expr column = bound(in_band / height, tiles_n_);
    corner.m = bound(row * cluster_m_ + rank % cluster_m_, tiles_m_ * cluster_m_) * m_;
    corner.n = bound(column * cluster_n_ + rank / cluster_m_ % cluster_n_, tiles_n_ * cluster_n_) * n_;
    return corner;
}

} // namespace ingot::gpu
