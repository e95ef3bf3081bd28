#include "targets/gpu/tile/tile.hpp"

#include <ingot/kernel_math.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <set>

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;

int number_in(const std::vector<int>& sorted, int x) {
    return static_cast<int>(std::ranges::lower_bound(sorted, x) - sorted.begin());
}

tile zip(const tile& a, const tile& b, const combiner& op) {
    values parts = a.parts();
    std::ranges::transform(parts, b.in_parts_like(a).parts(), parts.begin(), op);
    return a.with_parts(parts);
}

value as_tree(const value& x, const combiner& combine) {
    if (x.lanes() == 1)
        return x;
    const int half = x.lanes() / 2;
    const value first = as_tree(slice(x, 0, half), combine);
    return combine(first, as_tree(slice(x, half, x.lanes() - half), combine));
}

/// In `ldmatrix`, four lanes share 16 bytes of a row, and only elements of 16 bits can be transposed.
bool suits_matrix_loads(const chip& target, const layout& fragment, element_type type, bool is_transposed) {
    const int word = 4 / bytes_of(type);
    return target.matrix_loads && word > 0 && (!is_transposed || word == 2) && fragment.run() >= word &&
           fragment.lane == std::vector<cell>{{0, word}, {0, 2 * word}, {1, 0}, {2, 0}, {4, 0}};
}

/// A transposing read gives each of 16 neighbouring lanes a row, and four of its columns.
bool suits_transposing_reads(const chip& target, const layout& fragment, element_type type, bool is_transposed) {
    return target.transposing_reads && is_transposed && bytes_of(type) == 2 && fragment.run() >= 4 &&
           std::ranges::equal(std::span{fragment.lane}.first(4), std::array<cell, 4>{{{1, 0}, {2, 0}, {4, 0}, {8, 0}}});
}

/// The pieces that the lanes name in such a read.
layout pieces_to_transpose(layout fragment) {
    std::ranges::copy(std::array<cell, 4>{{{4, 0}, {8, 0}, {0, 1}, {0, 2}}}, fragment.lane.begin());
    return fragment;
}

int longest_vector(const layout& fragment, element_type type, bool is_transposed) {
    return std::min((is_transposed ? fragment.transposed() : fragment).run(), widest_access / bytes_of(type));
}

} // namespace

tile_layout::tile_layout(layout fragment, const cell& step, const cell& count)
    : fragment_(std::move(fragment)), step_(step), count_(count) {
    std::set<int> rows;
    std::set<int> columns;
    for (int i = 0; i < count.row * count.column; ++i) {
        for (int element = 0; element < fragment_.elements(); ++element) {
            cells_.push_back(cell{i / count.column * step.row, i % count.column * step.column} +
                             cell_of(fragment_.element, element));
            rows.insert(cells_.back().row);
            columns.insert(cells_.back().column);
        }
    }
    rows_.assign(rows.begin(), rows.end());
    columns_.assign(columns.begin(), columns.end());
}

int tile_layout::run(int most) const {
    int run = 1;
    while (2 * run <= most && std::ssize(columns_) % (2 * run) == 0 && columns_[(2 * run) - 1] == (2 * run) - 1)
        run *= 2;
    return run;
}

tile tile::filled(const tile_layout& layout, const value& x) {
    return {layout, values(layout.cells().size() / x.lanes(), x)};
}

tile tile::stacked(const std::vector<tile>& tiles) {
    values parts;
    for (const tile& each : tiles)
        parts.insert(parts.end(), each.parts_.begin(), each.parts_.end());
    const tile_layout& one = tiles.front().layout_;
    return {{one.fragment(), one.step(), {one.count().row * static_cast<int>(tiles.size()), one.count().column}},
            parts};
}

value tile::pick(std::span<const cell> cells) const {
    const int lanes = parts_.front().lanes();
    const auto number_of = [&](const cell& at) {
        return is_in_rows_ ? (number_in(layout_.rows(), at.row) * lanes) + number_in(layout_.columns(), at.column)
                           : static_cast<int>(std::ranges::find(layout_.cells(), at) - layout_.cells().begin());
    };
    values runs;
    for (std::size_t i = 0; i < cells.size();) {
        const int part = number_of(cells[i]) / lanes;
        std::vector<int> picks;
        for (; i < cells.size() && number_of(cells[i]) / lanes == part; ++i)
            picks.push_back(number_of(cells[i]) % lanes);
        runs.push_back(kernel::shuffle(parts_.at(part), parts_[part], picks));
    }
    return concat(runs);
}

tile tile::in_parts_of(int lanes) const {
    if (!is_in_rows_ && parts_.front().lanes() == lanes)
        return *this;
    values parts;
    for (std::size_t first = 0; first < layout_.cells().size(); first += lanes)
        parts.push_back(pick(std::span{layout_.cells()}.subspan(first, lanes)));
    return {layout_, parts};
}

tile tile::in_rows() const {
    if (is_in_rows_)
        return *this;
    values rows;
    for (const int row : layout_.rows()) {
        std::vector<cell> cells;
        for (const int column : layout_.columns())
            cells.push_back({row, column});
        rows.push_back(pick(cells));
    }
    return of_rows(layout_, rows);
}

tile tile::slice(const cell& first, const cell& count) const {
    if (is_in_rows_)
        return in_fragments().slice(first, count);
    const int each = layout_.fragment().elements() / parts_.front().lanes();
    values parts;
    for (int row = first.row; row < first.row + count.row; ++row)
        std::copy_n(parts_.begin() + (((row * layout_.count().column) + first.column) * each), count.column * each,
                    std::back_inserter(parts));
    return {{layout_.fragment(), layout_.step(), count}, parts};
}

tile tile::map(const std::function<value(const value&)>& op) const {
    values parts = parts_;
    std::ranges::transform(parts, parts.begin(), op);
    return with_parts(parts);
}

tile tile::spread(const value& of_rows) const {
    const int lanes = parts_.front().lanes();
    values parts;
    for (int part = 0; part < std::ssize(parts_); ++part) {
        std::vector<int> rows(lanes, is_in_rows_ && of_rows.lanes() > 1 ? part : 0);
        for (int i = 0; i < lanes && !is_in_rows_ && of_rows.lanes() > 1; ++i)
            rows[i] = number_in(layout_.rows(), layout_.cells()[(part * lanes) + i].row);
        parts.push_back(kernel::shuffle(of_rows, of_rows, rows));
    }
    return with_parts(parts);
}

tile operator+(const tile& a, const tile& b) { return zip(a, b, std::plus{}); }
tile operator-(const tile& a, const value& of_rows) { return zip(a, a.spread(of_rows), std::minus{}); }
tile operator*(const tile& a, const value& of_rows) { return zip(a, a.spread(of_rows), std::multiplies{}); }

tile fma(const tile& a, const tile& b, const tile& c) {
    values parts = a.parts();
    const tile factors = b.in_parts_like(a);
    const tile addends = c.in_parts_like(a);
    for (std::size_t i = 0; i < parts.size(); ++i)
        parts[i] = kernel::fma(parts[i], factors.parts()[i], addends.parts()[i]);
    return a.with_parts(parts);
}

tile convert(const tile& x, element_type type) {
    return x.map([&](const value& part) { return kernel::convert(part, type); });
}

value reduce_in_lane(const tile& x, const combiner& combine) {
    return concat(x.in_rows().map([&](const value& row) { return as_tree(row, combine); }).parts());
}

value reduce_among_lanes(const block& here, const tile_layout& layout, value of_rows, const combiner& combine) {
    for (std::size_t bit = 0; bit < layout.fragment().lane.size(); ++bit) {
        if (layout.fragment().lane[bit].column == 0)
            continue;
        values others;
        for (int row = 0; row < of_rows.lanes(); ++row)
            others.push_back(here.hardware().shuffle_xor(bitcast(extract(of_rows, row), int32_type), 1 << bit));
        of_rows = combine(of_rows, bitcast(concat(others), of_rows.type()));
    }
    return of_rows;
}

shared_access access_of(const chip& target, const layout& fragment, element_type type, bool is_transposed) {
    if (suits_matrix_loads(target, fragment, type, is_transposed))
        return {{{1, 0}, {2, 0}, {4, 0}}};
    if (suits_transposing_reads(target, fragment, type, is_transposed))
        return shared_access::on(target, pieces_to_transpose(fragment).transposed().lane, 8);
    return shared_access::on(target, (is_transposed ? fragment.transposed() : fragment).lane,
                             bytes_of(type, longest_vector(fragment, type, is_transposed)));
}

tile load(const block& here, const shared_tile& from, const tile_layout& layout) {
    const element_type type = from.layout().type;
    const std::span cells{layout.cells()};
    const int elements = layout.fragment().elements();
    values parts;
    if (suits_transposing_reads(*here.target, layout.fragment(), type, from.is_transposed())) {
        const coordinates corner = coordinates_of(pieces_to_transpose(layout.fragment()).lane, here.lane());
        for (std::size_t first = 0; first < cells.size(); first += 4)
            parts.push_back(here.hardware().load_transposed(from.at(here, corner + cells[first])));
    } else if (!suits_matrix_loads(*here.target, layout.fragment(), type, from.is_transposed())) {
        const int lanes = longest_vector(layout.fragment(), type, from.is_transposed());
        const coordinates corner = layout.corner(here);
        for (std::size_t first = 0; first < cells.size(); first += lanes)
            parts.push_back(from.load(here, corner + cells[first], lanes));
    } else {
        // Each word of a lane's elements is in one 8x8 matrix, and each lane names one line of one of them.
        const int word = 4 / bytes_of(type);
        const int fragments = layout.count().column == 1 ? layout.count().row : layout.count().column;
        const int matrices = std::gcd(elements / word * fragments, 4);
        std::vector<cell> lines{{1, 0}, {2, 0}, {4, 0}};
        for (cell& basis : lines)
            basis = from.is_transposed() ? basis.transposed() : basis;
        for (int matrix = 1; matrix < matrices; matrix *= 2)
            lines.push_back(cells[matrix * word]);
        const coordinates corner = coordinates_of(lines, here.lane());
        for (std::size_t first = 0; first < cells.size(); first += matrices * word)
            parts.push_back(
                here.hardware().load_matrices(from.at(here, corner + cells[first]), matrices, from.is_transposed()));
    }
    // Narrow elements stay packed if whole vectors are joined and cut.
    values fragments;
    const int together = std::max(elements / parts.front().lanes(), 1);
    for (auto first = parts.begin(); first != parts.end(); first += together) {
        const value joined = kernel::concat({first, first + together});
        for (int start = 0; start < joined.lanes(); start += elements)
            fragments.push_back(slice(joined, start, elements));
    }
    return {layout, fragments};
}

void store(const block& here, const shared_tile& to, const tile& x) {
    const int lanes = longest_vector(x.layout().fragment(), x.type(), to.is_transposed());
    const coordinates corner = x.layout().corner(here);
    const tile vectors = x.in_parts_of(lanes);
    for (std::size_t i = 0; i < vectors.parts().size(); ++i)
        to.store(here, corner + x.layout().cells()[i * lanes], vectors.parts()[i]);
}

} // namespace ingot::gpu
