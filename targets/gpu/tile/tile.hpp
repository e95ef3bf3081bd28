#pragma once

#include "targets/gpu/tile/shared_tile.hpp"

namespace ingot::gpu {

/// How a warp holds a matrix in its registers: `count` fragments, in row-major order, each `step` from the last.
class tile_layout {
public:
    tile_layout(layout fragment, const cell& step, const cell& count);

    const layout& fragment() const { return fragment_; }
    const cell& step() const { return step_; }
    const cell& count() const { return count_; }

    /// Where a lane's first element is. The next three count from there.
    coordinates corner(const block& here) const { return coordinates_of(fragment_.lane, here.lane()); }
    /// A lane's elements, fragment by fragment. It has every one of `columns` in every one of `rows`.
    const std::vector<cell>& cells() const { return cells_; }
    const std::vector<int>& rows() const { return rows_; }
    const std::vector<int>& columns() const { return columns_; }
    /// How many of those columns are neighbours at a time, up to `most`.
    int run(int most) const;

private:
    layout fragment_;
    cell step_;
    cell count_;
    std::vector<cell> cells_;
    std::vector<int> rows_;
    std::vector<int> columns_;
};

/// A matrix in a warp's registers. It is immutable, and its operators emit code.
///
/// A lane's elements are kept in equal *parts*, which are scalars or vectors: in the order of `tile_layout::cells`, as
/// instructions take them, or one for each row. To change between them emits only shuffles, which LLVM folds away. It
/// matters where a loop carries a tile, and while a wgmma writes to its scalars.
class tile {
public:
    tile(tile_layout layout, kernel::values parts, bool is_in_rows = false)
        : layout_(std::move(layout)), parts_(std::move(parts)), is_in_rows_(is_in_rows) {}
    static tile of_rows(const tile_layout& layout, const kernel::values& rows) { return {layout, rows, true}; }
    /// Each part is `x`.
    static tile filled(const tile_layout& layout, const kernel::value& x);
    /// One below the other, with parts of one size.
    static tile stacked(const std::vector<tile>& tiles);

    const tile_layout& layout() const { return layout_; }
    element_type type() const { return parts_.front().type(); }
    const kernel::values& parts() const { return parts_; }
    tile with_parts(kernel::values parts) const { return {layout_, std::move(parts), is_in_rows_}; }

    /// This lane's elements at these cells, as one vector.
    kernel::value pick(std::span<const cell> cells) const;
    tile in_parts_of(int lanes) const;
    tile in_fragments() const { return in_parts_of(layout_.fragment().elements()); }
    tile in_rows() const;
    tile in_parts_like(const tile& x) const { return x.is_in_rows_ ? in_rows() : in_parts_of(x.parts_[0].lanes()); }
    /// Both count fragments.
    tile slice(const cell& first, const cell& count) const;

    tile map(const std::function<kernel::value(const kernel::value&)>& op) const;
    /// A tile like this one, in which each of the lane's rows is filled with its element of the vector `of_rows`.
    tile spread(const kernel::value& of_rows) const;

private:
    tile_layout layout_;
    kernel::values parts_;
    bool is_in_rows_;
};

// Element by element. A `value` is a vector with an element for each of the lane's rows, or one for all.
tile operator+(const tile& a, const tile& b);
tile operator-(const tile& a, const kernel::value& of_rows);
tile operator*(const tile& a, const kernel::value& of_rows);
tile fma(const tile& a, const tile& b, const tile& c);
tile convert(const tile& x, element_type type);

using combiner = std::function<kernel::value(const kernel::value&, const kernel::value&)>;
/// For each of the lane's rows, its own elements combined.
kernel::value reduce_in_lane(const tile& x, const combiner& combine);
/// Combines such a vector of 32-bit elements among the lanes that share its rows.
kernel::value reduce_among_lanes(const block& here, const tile_layout& layout, kernel::value of_rows,
                                 const combiner& combine);

/// How `load` and `store` reach a tile in shared memory, for `shared_layout::for_accesses`.
shared_access access_of(const chip& target, const layout& fragment, element_type type, bool is_transposed);
/// By `ldmatrix` or transposing reads where those can, and otherwise in the longest vectors.
tile load(const block& here, const shared_tile& from, const tile_layout& layout);
void store(const block& here, const shared_tile& to, const tile& x);

} // namespace ingot::gpu
