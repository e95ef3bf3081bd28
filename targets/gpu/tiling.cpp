#include "targets/gpu/tiling.hpp"

#include "src/ops/scaled_dot.hpp"
#include "targets/gpu/block.hpp"
#include "targets/gpu/copier.hpp"
#include "targets/gpu/warp_product.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace ingot::gpu {
namespace {

// `k` and `stages` are the most that a shape takes. For a matrix instruction, `k` counts 16 bits.
constexpr std::array<tiling, 9> matrix_shapes{{
    {128, 256, 64, 2, 4, 1, 4},
    {128, 128, 64, 2, 2, 1, 3},
    {128, 128, 64, 2, 4, 1, 3},
    {128, 64, 64, 2, 2, 1, 4},
    {64, 64, 64, 2, 2, 1, 4},
    {64, 64, 128, 2, 2, 2, 5},
    {64, 32, 128, 2, 1, 4, 6},
    {32, 32, 128, 1, 1, 4, 8},
    {16, 32, 128, 1, 1, 4, 8},
}};
constexpr std::array<tiling, 5> plain_shapes{{
    {128, 128, 16, 4, 2, 1, 3},
    {128, 64, 16, 2, 2, 1, 3},
    {64, 64, 16, 2, 2, 1, 3},
    {32, 32, 32, 1, 1, 4, 4},
    {16, 32, 64, 1, 1, 4, 4},
}};

/// Estimates of what one Hopper multiprocessor does in a cycle. Only their ratios matter.
namespace rates {
constexpr double matrix_products = 2400;
constexpr double plain_products = 110;
constexpr double cached_bytes = 40;
constexpr double shared_bytes = 128;
constexpr double outputs = 12;
/// Threads' loads, where each brings only a few bytes.
constexpr double narrow_loads = 8;
/// The cycles in which a block's first loads arrive and its last stores leave.
constexpr double latency = 2000;
} // namespace rates

int element_size(const contraction& product) { return static_cast<int>(size_of(product.left.ins->type())); }
int element_size(const contraction_operand& operand) { return static_cast<int>(size_of(operand.ins->type())); }

/// The lanes of an operand's pieces, up to `most`. They are fewer where that lets whole warps copy them.
int lanes_of(const chip& target, const contraction_operand& operand, int most = widest_access) {
    // What is computed, as weights are from 4 bits, shares its loads between neighbours along the depth.
    if (operand.direct_lanes == 0)
        return std::min(operand.computed_lanes, most);
    const int widest = std::clamp(operand.direct_lanes, 1, most);
    for (int lanes = widest; lanes > 0; lanes /= 2)
        if (copier::goes_by_warp(target, lanes * element_size(operand)))
            return lanes;
    return widest;
}

/// Loads that each thread makes for one stage.
int loads_per_stage(const chip& target, const contraction& product, const tiling& tile) {
    return (tile.m / lanes_of(target, product.left) + tile.n / lanes_of(target, product.right)) * tile.k /
           (tile.warps() * target.warp_size);
}

/// Shrinks a shape until it suits the product and the chip, if it can.
std::optional<tiling> fit(const chip& target, const contraction& product, const matrix_instruction& unit, tiling tile) {
    if (tile.m / tile.warps_m < unit.m || tile.n / tile.warps_n < unit.n)
        return std::nullopt;
    // A thread holds its sums, two sets of fragments and its addresses.
    const int words = std::max(element_size(product) / 4, 1);
    const int sums = tile.m / tile.warps_m * (tile.n / tile.warps_n) / target.warp_size * words;
    const bool has_matrices = find_matrix_instruction(target, product) != nullptr;
    const int held =
        tile.m / tile.warps_m / unit.m * unit.a.elements() + tile.n / tile.warps_n / unit.n * unit.b.elements();
    // Bytes that are loaded one by one take a register each until they are packed.
    const bool is_packed = product.left.depth_major && product.right.depth_major;
    const int fragments =
        has_matrices ? held * std::max(element_size(product), is_packed ? 1 : 2) / 2 : held * 2 * words;
    if (has_matrices)
        tile.k = tile.k * 2 / element_size(product);
    // With block scales it also holds one stage's sums, and the scales of its rows and columns.
    int for_scales = 0;
    if (const int run = columns_per_scale(product, tile.n); run > 0) {
        tile.k = std::min(tile.k, op::scaled_dot::depth_block);
        for_scales = sums + sums / (run < unit.n ? 2 : 4);
    }
    // Without asynchronous copies, the next stage passes through registers too.
    const int staged = has_matrices ? 64 : 32;
    if (sums + for_scales + fragments + 48 + (target.async_copy ? 0 : staged) > target.registers)
        return std::nullopt;

    constexpr int most_loads = 24;
    const std::int64_t depth = product.depth.range().high;
    const int least_k = unit.k * tile.warps_k;
    if (!target.async_copy)
        tile.stages = 2;
    const int least_stages = std::min(tile.stages, 3);
    const auto is_too_deep = [&] {
        tiling shallow = tile;
        shallow.stages = least_stages;
        return tile.k / 2 >= depth || loads_per_stage(target, product, tile) > most_loads ||
               shared_bytes_for(target, product, shallow) > target.shared_bytes;
    };
    while (tile.k > least_k && is_too_deep())
        tile.k /= 2;
    while (tile.stages > 2 && (std::int64_t{tile.stages - 2} * tile.k >= depth ||
                               shared_bytes_for(target, product, tile) > target.shared_bytes))
        --tile.stages;
    if (tile.k < least_k || shared_bytes_for(target, product, tile) > target.shared_bytes ||
        loads_per_stage(target, product, tile) > 2 * most_loads ||
        std::min(tile.m, tile.n) * tile.k < tile.warps() * target.warp_size)
        return std::nullopt;
    return tile;
}

} // namespace

double expected_cycles(const chip& target, const contraction& product, const tiling& tile, const symbol_values& sizes) {
    const auto tiles = [&](const expr& extent, int step) {
        return std::ceil(static_cast<double>(extent.evaluate(sizes)) / step);
    };
    const double blocks =
        tiles(ingot::product(product.batch), 1) * tiles(product.left.rows, tile.m) * tiles(product.right.rows, tile.n);
    const double depth = tiles(product.depth, tile.k) * tile.k;
    const double size = element_size(product);
    const double outputs = static_cast<double>(tile.m) * tile.n;

    const bool has_matrices = find_matrix_instruction(target, product) != nullptr;
    const double arithmetic = outputs / (has_matrices ? rates::matrix_products * 2 / size : rates::plain_products);
    const double pieces = static_cast<double>(tile.m) / lanes_of(target, product.left) +
                          static_cast<double>(tile.n) / lanes_of(target, product.right);
    const double fetching = std::max((tile.m + tile.n) * size / rates::cached_bytes, pieces / rates::narrow_loads);
    const double sharing = (tile.m * (tile.warps_n + 1) + tile.n * (tile.warps_m + 1)) * size / rates::shared_bytes;
    // The three overlap, but not perfectly.
    const double step = 0.8 * std::max({arithmetic, fetching, sharing}) + 0.2 * (arithmetic + fetching + sharing);
    const double work = depth * step + outputs * (3 + tile.warps_k) / 4 / rates::outputs;

    const double turns = std::ceil(blocks / target.nominal_multiprocessors);
    const double by_registers = tile.m * tile.n * tile.warps_k > 128 * 128 ? 1 : 4;
    const double resident = std::min(std::floor(static_cast<double>(target.shared_bytes) /
                                                static_cast<double>(shared_bytes_for(target, product, tile))),
                                     by_registers);
    return turns * work + std::ceil(turns / resident) * rates::latency;
}

std::string tiling::name() const { return to_text(m, "x", n, "x", k, "_warps", warps_m, "x", warps_n, "x", warps_k); }

int piece_lanes(const chip& target, const contraction_operand& operand, const tiling& tile) {
    const int rows = operand.is_right ? tile.n : tile.m;
    const int per_thread = rows * tile.k / (tile.warps() * target.warp_size);
    return lanes_of(target, operand, std::max(std::min(per_thread, operand.depth_major ? tile.k : rows), 1));
}

shared_matrix operand_matrix(const chip& target, const contraction_operand& operand, const tiling& tile) {
    const int rows = operand.is_right ? tile.n : tile.m;
    const int padding = widest_access / element_size(operand);
    const int length = operand.depth_major ? tile.k : rows;
    const int lines = operand.depth_major ? rows : tile.k;
    const int lanes = piece_lanes(target, operand, tile);
    const bool by_warp = operand.direct_lanes > 0 && copier::goes_by_warp(target, lanes * element_size(operand));
    const int side_by_side = by_warp ? std::clamp(target.warp_size * lanes / length, 1, lines) : 1;
    return {lines / side_by_side, std::max(length * side_by_side, padding) + padding, side_by_side};
}

shared_matrix sum_matrix(const tiling& tile) { return {tile.m * tile.warps_k, tile.n + 8}; }

std::int64_t shared_bytes_for(const chip& target, const contraction& product, const tiling& tile) {
    const auto sum_size = static_cast<std::int64_t>(size_of(compute_type(product.core->type())));
    if (product.twin)
        return std::max(shared_bytes_for(target, product.part(0), tile),
                        shared_bytes_for(target, product.part(1), tile)) +
               sum_matrix(tile).elements() * sum_size;
    const std::int64_t stage =
        operand_matrix(target, product.left, tile).elements() + operand_matrix(target, product.right, tile).elements();
    return std::max(stage * tile.stages * element_size(product), sum_matrix(tile).elements() * sum_size);
}

std::vector<tiling> warp_tilings(const chip& target, const contraction& product) {
    const matrix_instruction unit = warp_unit(target, product);
    std::vector<tiling> fitting;
    for (const tiling& shape : find_matrix_instruction(target, product) != nullptr
                                   ? std::span<const tiling>{matrix_shapes}
                                   : std::span<const tiling>{plain_shapes})
        if (const auto tile = fit(target, product, unit, shape))
            fitting.push_back(*tile);
    if (fitting.empty())
        fail("no tile of ", product.core->describe(), " fits the chip ", target.name);
    return fitting;
}

} // namespace ingot::gpu
