#include "targets/gpu/attention/warp_attention.hpp"

#include <algorithm>
#include <bit>

namespace ingot::gpu {
namespace {

int rounded_up(int x, int multiple) { return (x + multiple - 1) / multiple * multiple; }

/// Each line is padded by 16 bytes, which puts the same column of neighbouring lines in other banks.
attention_tiling laid_out(attention_tiling tile, const attention_unit& unit, int depth, int width) {
    const int size = static_cast<int>(size_of(unit.instruction.operand));
    const int padding = widest_access / size;
    tile.depth = rounded_up(depth, std::max(unit.depth, 2 * padding));
    tile.width = rounded_up(width, std::max(unit.columns, 2 * padding));
    // Asynchronous copies to padded lines stream about a tenth slower, which matters where memory is the limit.
    tile.is_swizzled = tile.is_swizzled && !unit.is_plain && tile.depth == tile.width && tile.depth >= 8 * padding &&
                       std::has_single_bit(static_cast<unsigned>(tile.depth));
    tile.key_pitch = tile.depth + (tile.is_swizzled ? 0 : padding);
    tile.value_pitch = tile.width + (tile.is_swizzled ? 0 : padding);
    tile.weight_pitch = unit.feeds_itself() ? 0 : tile.keys + padding;
    tile.first_stage = tile.block_rows() * tile.key_pitch;
    tile.stage_size = tile.block_keys() * (tile.key_pitch + tile.value_pitch);
    tile.first_weight = tile.first_stage + tile.stages * tile.stage_size;
    tile.sum_pitch = tile.width + 4;
    const std::int64_t warp_rows = std::int64_t{tile.warps()} * tile.rows;
    tile.shared_bytes = std::max((tile.first_weight + warp_rows * tile.weight_pitch) * size,
                                 warp_rows * tile.sum_pitch * static_cast<int>(sizeof(float)));
    return tile;
}

/// From the fastest to the smallest.
std::vector<attention_tiling> candidates(const chip& target, const attention_unit& unit, int width, std::int64_t rows,
                                         std::int64_t matrices) {
    const int least_keys = std::max({unit.columns, unit.depth, 16});
    std::vector<attention_tiling> all;
    if (rows <= unit.rows) {
        // The warps split the keys. Several blocks share a multiprocessor, and keep enough in flight with two stages.
        for (const int warps : {4, 2, 1})
            all.push_back(
                {.rows = unit.rows, .keys = least_keys, .warps_across = warps, .is_swizzled = target.async_copy});
        return all;
    }
    // A warp with twice the rows loads half as much for each product, if the blocks still fill the chip.
    const int sums = unit.sums.elements() * width / unit.columns;
    const bool doubles = !unit.is_plain && unit.feeds_itself() && sums <= 64 && rows > 4 * unit.rows &&
                         matrices * ((rows + 8 * unit.rows - 1) / (8 * unit.rows)) >= target.nominal_multiprocessors;
    const int most_keys = target.async_copy && sums <= 64 ? 64 : 32;
    for (const auto& [units, warps] : {std::pair{2, 4}, {1, 4}, {1, 2}, {1, 1}})
        for (int keys = most_keys; keys >= least_keys && (units == 1 || doubles); keys /= 2)
            if (rows > warps / 2 * unit.rows)
                all.push_back({.rows = units * unit.rows, .keys = keys, .warps_down = warps});
    return all;
}

} // namespace

kernel::value attention_tiling::swizzle(const kernel::value& offset) const {
    constexpr int piece = widest_access / 2;
    return is_swizzled ? offset ^ (((offset >> std::countr_zero(static_cast<unsigned>(depth))) & 7) * piece) : offset;
}

std::optional<attention_tiling> choose_attention_tiling(const chip& target, element_type type, int depth, int width,
                                                        std::int64_t rows, std::int64_t matrices) {
    const attention_unit unit{target, type, true};
    for (const attention_tiling& each : candidates(target, unit, width, rows, matrices))
        if (const attention_tiling tile = laid_out(each, unit, depth, width); tile.shared_bytes <= target.shared_bytes)
            return tile;
    return std::nullopt;
}

} // namespace ingot::gpu
