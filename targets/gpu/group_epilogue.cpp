#include "targets/gpu/group_epilogue.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace ingot::gpu {
namespace {

using kernel::buffer;
using kernel::value;
using kernel::values;

constexpr int warp_size = 32;
constexpr int group_warps = group_threads / warp_size;

} // namespace

group_epilogue::group_epilogue(const block& here, const group_problem& problem, const group_tiling& tile)
    : here_(&here), problem_(&problem), tile_(tile), writer_(here, problem.product),
      width_(problem.chunk_columns(tile)),
      memory_(here.code().shared(uint8_type, problem.epilogue_bytes(tile), swizzle_alignment)),
      lane_(here.thread % warp_size) {
    if (tile.splits > 1)
        mbarrier_ = here.code().shared(int64_type, 1);
    else if (problem.output)
        map_ = problem.output->add_map(*here.body, width_, warp_rows);

    // A thread has a quarter of a chunk's columns if it keeps its sums, and otherwise at most 8.
    const int cached = problem.work.cached_bytes * (problem.output ? width_ / 4 : 8);
    const int registers = (problem.work.streamed_bytes * width_ / 2 + cached) / 4;
    constexpr int for_arithmetic = 16;
    if (registers > 0)
        ahead_ = static_cast<std::size_t>(std::max(problem.spare_registers(tile) - for_arithmetic, 0) / registers);
}

void group_epilogue::initialize() const {
    if (tile_.splits > 1) {
        here_->hardware().init_mbarrier(mbarrier_, 1);
        here_->hardware().expect_bytes(mbarrier_, tile_.m * tile_.n * 4);
    } else if (problem_->output) {
        here_->target->groups->prefetch_map(map_);
    }
}

expr group_epilogue::row_in_tile(int unit) const {
    return (warp_ / group_warps % tile_.groups * tile_.units() + unit) * group_rows + warp_ % group_warps * warp_rows;
}

void group_epilogue::begin(const tile_corner& corner, const expr& warp) {
    corner_ = corner;
    warp_ = warp;
    chunks_.clear();
    if (tile_.splits > 1)
        return;
    for (int unit = 0; unit < tile_.units(); ++unit) {
        for (int column = 0; column < problem_->columns(tile_); column += width_) {
            const tile_corner own{corner.batch, corner.m + row_in_tile(unit), corner.n + column};
            chunks_.push_back({unit, column, {own, warp_rows, width_, lane_, warp_size}});
        }
    }
    for (std::size_t i = 0; i < ahead_; ++i)
        start_loads(i);
}

/// In the order of the sums.
std::vector<output_vector> group_epilogue::held_pairs(const output_region& region) const {
    const contraction& product = problem_->product;
    const expr top = region.corner.m + lane_ / 4;
    const std::array rows = {here_->clamp(top, product.left.rows), here_->clamp(top + 8, product.left.rows)};
    std::vector<output_vector> pairs;
    for (int column = 0; column < region.columns; column += 8) {
        const expr pair = here_->clamp((region.corner.n + column) / 2 + lane_ % 4, product.right.rows / 2);
        for (const int half : {0, 1}) {
            pairs.push_back({.at = {region.corner.batch}, .row = 8 * half, .column = column, .lanes = 2});
            pairs.back().at.index.insert(pairs.back().at.index.end(),
                                         {rows[half], pair * 2 + fused::index_values::lane(2)});
        }
    }
    return pairs;
}

void group_epilogue::start_loads(std::size_t number) {
    if (number >= chunks_.size() || !chunks_[number].vectors.empty())
        return;
    chunk& it = chunks_[number];
    // Narrow vectors are too many to unroll.
    if (const int lanes = writer_.lanes_for(it.region); problem_->output)
        it.vectors = held_pairs(it.region);
    else if (lanes >= 4)
        it.vectors = writer_.vectors_of(it.region, 0, warp_rows * width_ / warp_size / lanes);
    // A load cannot pass a store in a kernel that overlaps the one before, so a chunk's loads must all come first.
    if (ahead_ > 0 || !problem_->output)
        writer_.start_loads(it.vectors);
}

/// This thread's two sums in the 8 columns from `column` on, in the upper or lower 8 of its warp's rows.
value group_epilogue::pair_of(const values& sums, int part, int column, int half) const {
    const int first = (part * problem_->columns(tile_) + column) / 2 + 2 * half;
    return kernel::concat({sums[first], sums[first + 1]});
}

void group_epilogue::store_boxes(const chunk& it, const values& sums, const buffer& place) const {
    const group_primitives& groups = *here_->target->groups;
    kernel::function& f = here_->code();
    fused::index_values& indices = here_->indices();
    const element_type type = problem_->output_type;
    const swizzled_layout layout{type, warp_rows, width_ * static_cast<int>(size_of(type))};
    const auto offset = [&](const expr& line, const expr& along) {
        return layout.offset(indices.evaluate(line), indices.evaluate(along));
    };

    here_->when(equal(lane_, 0), [&] { groups.wait_box_stores(f, tile_.buffers - 1); });
    groups.meet_in_warp(f);
    values results;
    for (const output_vector& pair : it.vectors) {
        const auto column = static_cast<int>(pair.column.constant());
        const auto half = static_cast<int>(pair.row.constant() / 8);
        writer_.define(pair,
                       [&](const output_vector&, int part) { return pair_of(sums, part, it.column + column, half); });
        results.push_back(splat(here_->body->compute_output(0, pair.at), 2));
        if (size_of(type) != 2)
            place.store(offset(pair.row + lane_ / 4, column + lane_ % 4 * 2), results.back(),
                        {2 * static_cast<int>(size_of(type))});
        else if (results.size() == 4)
            groups.store_matrices(place.at(offset(lane_ % 16, column - 8 + lane_ / 16 * 8)),
                                  concat(std::exchange(results, {})), false);
    }
    groups.fence_for_engines(f);
    groups.meet_in_warp(f);
    const tile_corner& corner = it.region.corner;
    const values coordinates = problem_->output->corner(indices, corner.batch, corner.m, corner.n);
    here_->when(equal(lane_, 0), [&] {
        groups.store_box(map_, coordinates, place);
        groups.commit_box_stores(f);
    });
}

void group_epilogue::store_vectors(const chunk& it, const values& sums, const buffer& place) const {
    fused::index_values& indices = here_->indices();
    // Each row's pieces of 16 bytes are permuted, so that neither the stores nor the loads meet in a bank.
    const auto offset = [&](int part, const expr& row, const expr& column) {
        const expr turn = (row % 4 * 8 + column / 32 * 4) % width_;
        return indices.evaluate((part * warp_rows + row) * width_) +
               (indices.evaluate(column) ^ indices.evaluate(turn));
    };
    here_->target->groups->meet_in_warp(here_->code());
    for (int part = 0; part < static_cast<int>(problem_->product.parts()); ++part)
        for (int column = 0; column < width_; column += 8)
            for (const int half : {0, 1})
                place.store(offset(part, 8 * half + lane_ / 4, column + lane_ % 4 * 2),
                            pair_of(sums, part, it.column + column, half), {8});
    here_->target->groups->meet_in_warp(here_->code());

    const auto read = [&](const output_vector& where, int part) {
        const int lanes = std::min(where.lanes, 4);
        values pieces;
        for (int first = 0; first < where.lanes; first += lanes)
            pieces.push_back(place.load(offset(part, where.row, where.column + first), lanes, {4 * lanes}));
        return concat(pieces);
    };
    if (it.vectors.empty())
        writer_.write(it.region, read);
    for (const output_vector& each : it.vectors)
        writer_.write(std::vector{each}, read);
}

void group_epilogue::exchange(const std::vector<values>& sums) const {
    fused::index_values& indices = here_->indices();
    const buffer slots = memory_.as(sums[0][0].type());
    const int rows = tile_.m / tile_.splits;
    const int pitch = tile_.n + 8;
    const expr rank = here_->number % tile_.splits;
    for (int unit = 0; unit < tile_.units(); ++unit) {
        for (const int half : {0, 1}) {
            const expr row = row_in_tile(unit) + 8 * half + lane_ / 4;
            const value owner = cast(indices.evaluate(row / rows), int32_type);
            const buffer own = slots.at(indices.evaluate((rank * rows + row % rows) * pitch + lane_ % 4 * 2));
            for (int column = 0; column < tile_.n; column += 8)
                here_->hardware().store_to_peer(own.at(column), pair_of(sums[unit], 0, column, half), mbarrier_, owner);
        }
    }
    here_->hardware().wait_mbarrier(mbarrier_, here_->code().zero(int32_type));

    const output_region region{{corner_.batch, corner_.m + rank * rows, corner_.n},
                               rows,
                               problem_->columns(tile_),
                               warp_ * warp_size + lane_,
                               tile_.groups * group_threads};
    writer_.write(region, [&](const output_vector& where, int part) {
        value total;
        for (int sender = 0; sender < tile_.splits; ++sender) {
            const expr offset = (sender * rows + where.row) * pitch + part * region.columns + where.column;
            const value x =
                slots.load(indices.evaluate(offset), where.lanes, {std::min(4 * where.lanes, widest_access)});
            total = total.defined() ? total + x : x;
        }
        return total;
    });
}

void group_epilogue::finish(const std::vector<values>& sums, const expr& turn) {
    if (tile_.splits > 1)
        exchange(sums);
    for (std::size_t i = 0; i < chunks_.size(); ++i) {
        start_loads(i);
        const chunk& it = chunks_[i];
        const expr slot = warp_ * tile_.buffers + (turn * chunks_.size() + i) % tile_.buffers;
        const buffer place = memory_.at(here_->indices().evaluate(slot * problem_->chunk_bytes(tile_)));
        if (problem_->output)
            store_boxes(it, sums[it.unit], place.as(problem_->output_type));
        else
            store_vectors(it, sums[it.unit], place.as(sums[0][0].type()));
        // The sums that are done have left their registers to the loads.
        start_loads(i + ahead_);
        start_loads(i + ahead_ + 1);
    }
}

void group_epilogue::close() const {
    if (problem_->output && tile_.splits == 1)
        here_->when(equal(lane_, 0), [&] { here_->target->groups->wait_box_stores(here_->code(), 0); });
}

} // namespace ingot::gpu
