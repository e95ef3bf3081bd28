#include "targets/gpu/tile/schedule.hpp"

#include "targets/gpu/arch/card.hpp"

#include <algorithm>

namespace ingot::gpu {

tile_schedule::tile_schedule(const chip& target, tile_grid grid)
    : grid_(std::move(grid)),
      teams_(grid_.resident ? persistent_grid(target, grid_.count(), grid_.resident) : grid_.count()),
      chiplets_(grid_.keeps_to_chiplets && !grid_.used_matrices ? target.chiplets : 1) {
    const expr rows = grid_.used_matrices ? grid_.rows * grid_.batch.at(0) : grid_.rows;
    grid_.band = std::clamp<std::int64_t>(grid_.band, 1, std::max<std::int64_t>(rows.range().high, 1));
}

expr tile_schedule::number(const block& here, const expr& turn) const {
    expr team = here.number / grid_.team;
    // Blocks go round the chiplets, so each of those gets a range of tiles. The first ranges are longer by one.
    if (const expr chiplet = team % chiplets_; chiplets_ > 1 && teams_.range().high > chiplets_)
        team = here.indices().bind(chiplet * (teams_ / chiplets_) + min(chiplet, teams_ % chiplets_) + team / chiplets_,
                                   teams_);
    return turn * teams_ + (grid_.snakes ? select(equal(turn % 2, 0), team, teams_ - 1 - team) : team);
}

kernel::value tile_schedule::used_rows(const block& here) const {
    codegen::index_values& indices = here.indices();
    const kernel::value used =
        kernel::min(kernel::max(grid_.used_matrices(*here.body), 0), indices.size(grid_.batch[0]));
    return cast(used, indices.type()) * indices.evaluate(grid_.rows);
}

tile_place tile_schedule::place_among_used(const block& here, const expr& turn) const {
    codegen::index_values& indices = here.indices();
    const expr own = indices.bind(min(number(here, turn), grid_.count() - 1), grid_.count());
    const kernel::value top = indices.evaluate(own / (grid_.columns * grid_.band) * grid_.band);
    const kernel::value in_band = indices.evaluate(own % (grid_.columns * grid_.band));
    const kernel::value height = kernel::max(kernel::min(used_rows(here) - top, grid_.band), 1);
    const expr row = indices.bind(top + in_band % height, grid_.batch[0] * grid_.rows);
    const kernel::value column = kernel::min(in_band / height, indices.evaluate(grid_.columns - 1));
    return {{indices.bind(row / grid_.rows, grid_.batch[0])},
            indices.bind(row % grid_.rows, grid_.rows),
            indices.bind(column, grid_.columns),
            0};
}

expr tile_schedule::turns(const block& here) const {
    if (grid_.used_matrices) {
        const expr used =
            here.indices().bind(used_rows(here) * here.indices().evaluate(grid_.columns), grid_.count() + 1);
        return ceil_div(max(used - number(here, 0), 0), max(teams_, 1));
    }
    if (!is_persistent())
        return 1;
    const expr whole = grid_.count() / teams_;
    return whole + less(number(here, whole), grid_.count());
}

tile_place tile_schedule::place(const block& here, const expr& turn, bool may_be_past) const {
    if (grid_.used_matrices)
        return place_among_used(here, turn);
    const auto bound = [&](const expr& i, const expr& extent) { return here.indices().bind(i, extent); };
    const auto& [batch, rows, columns, band, parts] =
        std::tie(grid_.batch, grid_.rows, grid_.columns, grid_.band, grid_.parts);
    std::vector<expr> dims = batch;
    dims.insert(dims.end(), {rows * columns, parts});
    tensor_index at = delinearize(
        may_be_past ? here.clamp(number(here, turn), grid_.count()) : bound(number(here, turn), grid_.count()), dims);
    std::ranges::transform(at, dims, at.begin(), bound);

    const expr& within = at[batch.size()];
    const expr top = bound(within / (columns * band), ceil_div(rows, band)) * band;
    const expr in_band = within % (columns * band);
    // The last band may be lower.
    const expr height = rows % band == 0 ? band : min(rows - top, band);
    return {
        {at.begin(), at.end() - 2}, bound(top + in_band % height, rows), bound(in_band / height, columns), at.back()};
}

} // namespace ingot::gpu
