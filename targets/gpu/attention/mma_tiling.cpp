#include "targets/gpu/attention/mma_tiling.hpp"

#include <algorithm>

namespace ingot::gpu {
namespace {

int shared_bytes_for(const attention_tiling& tiling, const matrix_unit& unit) {
    constexpr int alignment = 1024;
    const auto bytes = [&](int rows, int columns) {
        return rounded_up(bytes_of(unit.operand, rows * columns), alignment);
    };
    const int ring = tiling.stages * (bytes(tiling.block_keys(), tiling.depth) +
                                      (tiling.has_values_in_keys ? 0 : bytes(tiling.block_keys(), tiling.width)));
    const int weights = unit.feeds_itself() ? 0 : bytes(tiling.warps() * tiling.rows, tiling.keys);
    const int statistics = tiling.warps_across > 1 ? alignment : 0;
    return std::max(ring, tiling.epilogue().shared_bytes()) + bytes(tiling.block_rows(), tiling.depth) + weights +
           statistics;
}

/// From the fastest to the smallest.
std::vector<attention_tiling> candidates(const chip& target, const matrix_unit& unit, int width, std::int64_t rows,
                                         std::int64_t matrices) {
    const int least_keys = std::max({unit.n, unit.k, 16});
    std::vector<attention_tiling> all;
    if (rows <= unit.m) {
        // The warps split the keys. Several blocks share a multiprocessor, and keep enough in flight with two stages.
        for (const int warps : {4, 2, 1})
            all.push_back({.rows = unit.m, .keys = least_keys, .warps_across = warps});
        return all;
    }
    // A warp with twice the rows loads half as much for each product, if the blocks still fill the chip.
    const int outputs = unit.c.elements() * width / unit.n;
    const bool fills_chip =
        rows > 4 * unit.m && matrices * ((rows + 8 * unit.m - 1) / (8 * unit.m)) >= target.nominal_multiprocessors;
    const bool wants_warps = target.wanted_warps > 0 && unit.instruction != nullptr;
    // Each product of FP8 passes through registers of its own.
    const bool doubles = fills_chip && unit.feeds_itself() && outputs <= (bytes_of(unit.operand) == 1 ? 32 : 64);
    const int most_keys = (target.async_copy || wants_warps) && outputs <= 64 ? 64 : 32;
    // Where the next stage waits in registers, those leave less room for outputs and scores.
    const auto has_room = [&](int keys) { return !wants_warps || outputs + (unit.c.elements() * keys / unit.n) <= 48; };
    for (const auto& [units, warps] : {std::pair{2, 4}, {1, 8}, {1, 4}, {1, 2}, {1, 1}})
        for (int keys = most_keys; keys >= least_keys && (units == 1 || doubles); keys /= 2)
            if ((warps == 8 ? fills_chip && wants_warps : rows > warps / 2 * unit.m) && (units == 1 || has_room(keys)))
                all.push_back({.rows = units * unit.m, .keys = keys, .warps_down = warps});
    return all;
}

} // namespace

matrix_unit attention_unit(const chip& target, element_type type, bool for_keys) {
    const matrix_instruction* found = type == float_type && target.split_instruction
                                          ? &*target.split_instruction
                                          : find_matrix_instruction(target, type);
    if (found == nullptr)
        return matrix_unit::of_fmas(target, type, true, for_keys);
    // A left operand is made of whole fragments of scores.
    const matrix_unit unit = matrix_unit::of(*found).along_rows();
    return unit.k < unit.n ? unit.deepened(target) : unit;
}

epilogue_plan attention_tiling::epilogue() const {
    return {.means = warps_across > 1 ? store_means::split_k : store_means::registers,
            .size = {block_rows(), width},
            .warps = warps(),
            .splits = warps_across};
}

std::optional<attention_tiling> choose_attention_tiling(const chip& target, element_type type, int depth, int width,
                                                        std::int64_t rows, std::int64_t matrices,
                                                        bool has_values_in_keys) {
    const matrix_unit unit = attention_unit(target, type, true);
    const int least_line = 2 * widest_access / bytes_of(type);
    std::optional<attention_tiling> best;
    int most_warps = -1;
    for (attention_tiling tiling : candidates(target, unit, width, rows, matrices)) {
        tiling.depth = rounded_up(depth, std::max(unit.k, least_line));
        tiling.width = rounded_up(width, std::max(unit.n, least_line));
        tiling.has_values_in_keys = has_values_in_keys;
        if (target.wanted_warps > 0 && target.lds_load_bytes < widest_access)
            tiling.stages = 1;
        const int bytes = shared_bytes_for(tiling, unit);
        // The first that gives each SIMD its warps, or else comes nearest.
        const int warps = std::min(target.each.resident_blocks(tiling.warps(), 0, bytes) * tiling.warps(),
                                   target.wanted_warps * multiprocessor::simds);
        if (bytes <= target.shared_bytes && warps > most_warps) {
            best = tiling;
            most_warps = warps;
        }
    }
    return best;
}

} // namespace ingot::gpu
