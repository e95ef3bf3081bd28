#include "targets/gpu/attention/lane_tile.hpp"

#include "targets/gpu/fragments.hpp"

#include <algorithm>
#include <set>

namespace ingot::gpu {

using kernel::value;
using kernel::values;

lane_tile::lane_tile(const block& here, fragment_layout layout, cell size, int down, int across)
    : here_(&here), layout_(std::move(layout)), size_(size), across_(across), fragments_(down * across) {
    std::set<int> rows;
    std::set<int> columns;
    for (int fragment = 0; fragment < fragments_; ++fragment) {
        for (int element = 0; element < layout_.elements(); ++element) {
            const cell own = cell_of(layout_.element_steps, element);
            rows.insert(fragment / across * size.row + own.row);
            columns.insert(fragment % across * size.column + own.column);
        }
    }
    rows_.assign(rows.begin(), rows.end());
    columns_.assign(columns.begin(), columns.end());
    const expr lane = here.thread % here.target->warp_size;
    first_row_ = offset_of(layout_.lane_steps, lane, [](const cell& step) { return expr{step.row}; });
    first_column_ = offset_of(layout_.lane_steps, lane, [](const cell& step) { return expr{step.column}; });
    while (run_ < 4 && columns.contains(run_))
        run_ *= 2;
}

cell lane_tile::locate(int fragment, int element) const {
    const cell own = cell_of(layout_.element_steps, element);
    const auto number = [](const std::vector<int>& all, int offset) {
        return static_cast<int>(std::ranges::lower_bound(all, offset) - all.begin());
    };
    return {number(rows_, fragment / across_ * size_.row + own.row),
            number(columns_, fragment % across_ * size_.column + own.column)};
}

values lane_tile::zero_rows() const {
    return values(rows_.size(), here_->code().zero(float_type, static_cast<int>(columns_.size())));
}

values lane_tile::to_rows(const values& fragments) const {
    std::vector<values> cells(rows_.size(), values(columns_.size()));
    for (int fragment = 0; fragment < fragments_; ++fragment) {
        for (int element = 0; element < layout_.elements(); ++element) {
            const cell at = locate(fragment, element);
            cells[at.row][at.column] = extract(fragments[fragment], element);
        }
    }
    values rows;
    for (const values& row : cells)
        rows.push_back(concat(row));
    return rows;
}

values lane_tile::to_fragments(const values& rows) const {
    values fragments;
    for (int fragment = 0; fragment < fragments_; ++fragment) {
        values elements;
        for (int element = 0; element < layout_.elements(); ++element) {
            const cell at = locate(fragment, element);
            elements.push_back(extract(rows[at.row], at.column));
        }
        fragments.push_back(concat(elements));
    }
    return fragments;
}

value lane_tile::exchange(value x, int cell::* moves, const combiner& combine) const {
    for (std::size_t bit = 0; bit < layout_.lane_steps.size(); ++bit)
        if (layout_.lane_steps[bit].*moves != 0)
            x = combine(x, bitcast(here_->hardware().shuffle_xor(bitcast(x, int32_type), 1 << bit), x.type()));
    return x;
}

value lane_tile::along_row(value x, const combiner& combine) const { return exchange(x, &cell::column, combine); }
value lane_tile::along_column(value x, const combiner& combine) const { return exchange(x, &cell::row, combine); }

value combine_lanes(const value& x, const lane_tile::combiner& combine) {
    if (x.lanes() == 1)
        return x;
    const int half = x.lanes() / 2;
    const value first = combine_lanes(slice(x, 0, half), combine);
    return combine(first, combine_lanes(slice(x, half, x.lanes() - half), combine));
}

} // namespace ingot::gpu
