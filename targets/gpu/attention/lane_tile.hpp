#pragma once

#include "targets/gpu/block.hpp"

namespace ingot::gpu {

/// The sums of a warp's matrix product, seen as the rows and columns that one lane holds of them.
///
/// A product takes and gives *fragments*, one for each small matrix, in row-major order. The softmax works on *rows*:
/// one vector for each row that the lane has a part of, with the lane's columns in order.
class lane_tile {
public:
    /// A tile of `down` by `across` small matrices, each of `size` and in `layout`.
    lane_tile(const block& here, fragment_layout layout, cell size, int down, int across);

    /// Offsets from `first_row()` and `first_column()`.
    const std::vector<int>& rows() const { return rows_; }
    const std::vector<int>& columns() const { return columns_; }
    /// Of this lane, within the tile.
    const expr& first_row() const { return first_row_; }
    const expr& first_column() const { return first_column_; }
    /// How many of a lane's columns are neighbours at a time.
    int run() const { return run_; }

    kernel::values zero_rows() const;
    kernel::values to_rows(const kernel::values& fragments) const;
    kernel::values to_fragments(const kernel::values& rows) const;

    using combiner = std::function<kernel::value(const kernel::value&, const kernel::value&)>;
    /// Combines a 32-bit scalar among the lanes that share a row, or among those that share a column.
    kernel::value along_row(kernel::value x, const combiner& combine) const;
    kernel::value along_column(kernel::value x, const combiner& combine) const;

private:
    /// The numbers, in `rows_` and `columns_`, of an element of a fragment.
    cell locate(int fragment, int element) const;
    kernel::value exchange(kernel::value x, int cell::* moves, const combiner& combine) const;

    const block* here_;
    fragment_layout layout_;
    cell size_;
    int across_;
    int fragments_;
    std::vector<int> rows_;
    std::vector<int> columns_;
    expr first_row_;
    expr first_column_;
    int run_ = 1;
};

/// Combines the lanes of a vector, as a tree.
kernel::value combine_lanes(const kernel::value& x, const lane_tile::combiner& combine);

} // namespace ingot::gpu
