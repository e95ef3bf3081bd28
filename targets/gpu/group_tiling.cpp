#include "targets/gpu/group_tiling.hpp"

#include "targets/gpu/warp_product.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

namespace ingot::gpu {
namespace {

/// Rows, columns, groups and teams. The odd widths are there to fill a last wave of tiles.
constexpr std::array<group_tiling, 24> shapes{{
    {128, 224, 2, 1}, {128, 208, 2, 1}, {128, 176, 2, 1}, {128, 160, 2, 1}, {128, 144, 2, 1}, {128, 256, 2, 1},
    {256, 128, 2, 1}, {256, 192, 2, 1}, {128, 192, 2, 1}, {128, 128, 2, 1}, {128, 96, 2, 1},  {256, 64, 2, 1},
    {128, 64, 2, 1},  {128, 32, 2, 1},  {128, 192, 1, 2}, {128, 128, 1, 2}, {64, 256, 1, 2},  {128, 64, 1, 2},
    {64, 128, 1, 2},  {64, 128, 1, 1},  {64, 96, 1, 1},   {64, 64, 1, 1},   {64, 32, 1, 1},   {64, 16, 1, 1},
}};

/// What one multiprocessor does in a cycle, and the cycles that things take. They are fitted to the times of 300
/// tilings of 13 products on an H200.
namespace rates {
/// Products, times the bytes of an operand's element.
constexpr double product_bytes = 4096;
constexpr double shared_bytes = 190;
/// From the L2 cache: for one multiprocessor alone, and for each if all load at once.
constexpr double lone_bytes = 68;
constexpr double crowded_bytes = 72;
/// How much longer lines take that straddle those of the cache.
constexpr double straddling = 2.3;
constexpr double gathered_piece = 55;
/// Of a stage of weights that the producer decodes.
constexpr double decoding_start = 200;
constexpr double decoded_piece = 70;
constexpr double least_step = 157;
/// Of an epilogue: what each result costs beside its arithmetic, and the rate of one and two groups.
constexpr double result_ops = 9;
constexpr double ops_of_one = 72;
constexpr double ops_of_two = 96;
/// Beside the other team's products, the same costs more, and arithmetic much more.
constexpr double results_beside_products = 5;
constexpr double ops_beside_products = 22;
/// How much longer a team takes whose partner has no tile.
constexpr double lone_team = 1.1;
constexpr double tile_change = 100;
constexpr double cluster_start = 620;
constexpr double exchange_start = 360;
constexpr double exchange_for_each_block = 230;
constexpr double exchanged_bytes = 12.5;
} // namespace rates

int widest_line(int bytes) { return std::gcd(bytes, 128); }

bool can_feed(const group_problem& problem, const group_problem::operand& each) {
    const std::size_t size = size_of(problem.type());
    if (each.is_computed())
        return each.matrix.is_right && size == 2 && problem.product.depth.is_constant() &&
               each.matrix.computed_lanes * size == widest_access;
    return (each.matrix.depth_major || size == 2) && (each.boxes || each.matrix.direct_lanes * size >= 4);
}

/// Gives a shape its stages and buffers, if it suits the product.
std::optional<group_tiling> fit(const chip& target, const group_problem& problem, group_tiling tile) {
    const int columns = problem.columns(tile);
    const auto size = static_cast<int>(size_of(problem.output_type));
    if (columns % 16 != 0 || (problem.output && columns * size % 32 != 0) || problem.spare_registers(tile) < 0 ||
        problem.gathered_pieces(tile) > 24 || (tile.cluster() > 1 && problem.has_holes))
        return std::nullopt;
    // Along the columns, such a tile would arrive in many narrow boxes.
    if (!problem.product.right.depth_major && columns > 64 && columns % 32 != 0)
        return std::nullopt;
    for (const group_problem::operand& each : problem.operands)
        if (!each.boxes && ((each.matrix.is_right ? tile.cluster_m : tile.cluster_n) > 1 ||
                            !std::has_single_bit(static_cast<unsigned>(problem.rows(each, tile)))))
            return std::nullopt;
    if (problem.computes() && problem.gathered_pieces(tile) > 8)
        return std::nullopt;
    const std::int64_t steps = ceil_div(problem.product.depth, problem.stage_depth()).range().high;
    if (tile.splits > 1 && (tile.teams > 1 || tile.m * tile.n > 128 * 128 || steps < 2 * std::int64_t{tile.splits} ||
                            tile.m * columns / tile.splits % (tile.groups * group_threads) != 0))
        return std::nullopt;

    constexpr int mbarrier_bytes = 1024;
    const int stage_bytes = (tile.m + tile.n) * stage_depth_bytes;
    const auto room = [&](int buffers) {
        tile.buffers = buffers;
        return target.shared_bytes - mbarrier_bytes - problem.epilogue_bytes(tile);
    };
    const int chunks = tile.units() * columns / problem.chunk_columns(tile);
    const int most_buffers = problem.output ? chunks : 1;
    constexpr int most_stages = 12;
    tile.stages = std::min(room(std::min(most_buffers, 2)) / stage_bytes, most_stages);
    if (tile.splits > 1)
        tile.stages =
            static_cast<int>(std::min<std::int64_t>(tile.stages, (steps + tile.splits - 1) / tile.splits + 1));
    // Beyond five stages, room for the results is worth more.
    tile.stages = std::max(std::min({tile.stages, room(most_buffers) / stage_bytes}), std::min(tile.stages, 5));
    int buffers = most_buffers;
    while (room(buffers) < tile.stages * stage_bytes && buffers > 1)
        --buffers;
    return tile.stages >= 3 ? std::optional{tile} : std::nullopt;
}

/// The cycles of one stage, while `busy` multiprocessors work.
double step_cycles(const chip& target, const group_problem& problem, const group_tiling& tile, double busy) {
    // A lone group leaves the tensor cores idle while it adds.
    const double slowdown = problem.promotes() && tile.groups == 1 ? 1.5 : 1;
    double fetched = 0;
    for (const group_problem::operand& each : problem.operands)
        fetched += problem.rows(each, tile) * (each.boxes && each.boxes->straddles_lines() ? rates::straddling : 1) /
                   group_problem::sharers(each, tile);
    const double units = tile.groups * tile.units();
    const std::array limits = {
        slowdown * tile.m * tile.n * stage_depth_bytes / rates::product_bytes,
        units * (group_rows + tile.n) * stage_depth_bytes / rates::shared_bytes,
        (tile.m + tile.n) * stage_depth_bytes / rates::lone_bytes,
        fetched * stage_depth_bytes / rates::crowded_bytes * busy / target.nominal_multiprocessors,
        problem.gathered_pieces(tile) * rates::gathered_piece,
        problem.computes() ? rates::decoding_start + problem.gathered_pieces(tile) * rates::decoded_piece : 0,
        rates::least_step,
    };
    // They overlap, but not perfectly: this norm is a little above the largest.
    constexpr double power = 6;
    double sum = 0;
    for (const double cycles : limits)
        sum += std::pow(cycles, power);
    return std::pow(sum, 1 / power);
}

/// The cycles of a tile's epilogue in one block.
double finishing_cycles(const group_problem& problem, const group_tiling& tile) {
    const double results = static_cast<double>(tile.m) * problem.columns(tile) / tile.splits;
    const double passes = problem.output && tile.splits == 1 && problem.columns(tile) % 32 == 0 ? 1 : 1.4;
    if (tile.teams > 1)
        return results *
               (passes / rates::results_beside_products + problem.work.arithmetic / rates::ops_beside_products);
    return results * (passes * rates::result_ops + problem.work.arithmetic) /
           (tile.groups == 1 ? rates::ops_of_one : rates::ops_of_two);
}

} // namespace

std::string group_tiling::name() const {
    return to_text(m, "x", n, "_groups", groups, "_teams", teams, "_cluster", cluster_m, "x", cluster_n, "_splits",
                   splits, "_stages", stages);
}

group_problem::group_problem(const fused::fused_kernel& source)
    : product(source), work(source), output_type(source.outputs().front()->type()),
      has_holes(!source.paddings().empty()) {
    for (std::size_t i = 0; i <= product.parts(); ++i) {
        const contraction_operand& each = i == 0 ? product.left : product.right_of(i - 1);
        operands.push_back({each, boxed_matrix::of_operand(source, product, each)});
    }
    // Beside a tensor that streams in, whole vectors of a row are worth the way through shared memory.
    if (work.streamed_bytes == 0)
        output = boxed_matrix::of_output(source, product);
}

bool group_problem::gathers() const {
    return std::ranges::any_of(operands, [](const operand& each) { return !each.boxes; });
}

bool group_problem::computes() const { return std::ranges::any_of(operands, &operand::is_computed); }

swizzled_layout group_problem::layout(const operand& of, const group_tiling& tile) const {
    if (of.matrix.depth_major)
        return {type(), rows(of, tile), stage_depth_bytes};
    return {type(), stage_depth(), widest_line(rows(of, tile) * static_cast<int>(size_of(type())))};
}

int group_problem::sharers(const operand& of, const group_tiling& tile) {
    return of.matrix.is_right ? tile.cluster_m : tile.cluster_n;
}

int group_problem::piece_lanes(const operand& of, const group_tiling& tile) const {
    if (!of.is_computed())
        return of.matrix.direct_lanes;
    // This many codes of 4 bits are one load, and mostly have one scale.
    constexpr int most = 32;
    return of.matrix.depth_major
               ? lanes_dividing(product.depth, std::min(most, rows(of, tile) * stage_depth() / group_threads))
               : of.matrix.computed_lanes;
}

int group_problem::gathered_pieces(const group_tiling& tile) const {
    int pieces = 0;
    for (const operand& each : operands)
        if (!each.boxes)
            pieces += rows(each, tile) * stage_depth() /
                      (each.is_computed() ? each.matrix.computed_lanes : each.matrix.direct_lanes) / group_threads;
    return pieces;
}

int group_problem::chunk_columns(const group_tiling& tile) const {
    const auto size = static_cast<int>(size_of(output_type));
    return output ? widest_line(columns(tile) * size) / size
                  : std::gcd(columns(tile), 64 / static_cast<int>(product.parts()));
}

int group_problem::chunk_bytes(const group_tiling& tile) const {
    return warp_rows * chunk_columns(tile) * static_cast<int>(output ? size_of(output_type) : 4 * product.parts());
}

int group_problem::epilogue_bytes(const group_tiling& tile) const {
    if (tile.splits > 1)
        return tile.m * (tile.n + 8) * 4;
    return tile.consumers() * (group_rows / warp_rows) * tile.buffers * chunk_bytes(tile);
}

int group_problem::held_registers(const group_tiling& tile) const {
    const int run = columns_per_scale(product, columns(tile));
    // The next step's scales of its rows and columns, and this step's products of them.
    const int across = run == 0 ? 0 : std::min(tile.n / run, tile.n / 4);
    const int scales = run == 0 ? 0 : 2 * tile.units() + across + 2 * tile.units() * across;
    return tile.sums() + (promotes() ? tile.n / 2 : 0) + scales;
}

bool group_problem::trades_registers(const group_tiling& tile) const {
    const bool is_light = work.arithmetic <= 4 && work.cached_bytes + work.streamed_bytes == 0 && output;
    return tile.consumers() > 1 && held_registers(tile) > (is_light ? 128 : 64);
}

int group_problem::producer_registers(const group_tiling& tile) const {
    const int pieces = gathered_pieces(tile);
    if (pieces == 0)
        return held_registers(tile) > 192 || tile.sums() > 128 ? 24 : 40;
    return pieces <= (computes() ? 4 : 8) ? 88 : 120;
}

int group_problem::consumer_registers(const group_tiling& tile) const {
    constexpr int third = 168;
    if (tile.consumers() == 1)
        return 248;
    return trades_registers(tile) ? (3 * third - producer_registers(tile)) / 2 : third;
}

int group_problem::spare_registers(const group_tiling& tile) const {
    constexpr int addresses = 36;
    return consumer_registers(tile) - held_registers(tile) - addresses;
}

std::vector<group_tiling> group_tilings(const chip& target, const group_problem& problem) {
    const contraction& product = problem.product;
    if (!target.groups || !has_group_product(problem.type()) || find_matrix_instruction(target, product) == nullptr ||
        product.depth == 0 || product.right_of(product.parts() - 1).depth_major != product.right.depth_major ||
        !std::ranges::all_of(problem.operands, [&](const auto& each) { return can_feed(problem, each); }))
        return {};
    // The producer's threads arrive once for a stage: after their copies, or after their stores.
    if (problem.computes() &&
        !std::ranges::all_of(problem.operands, [](const auto& each) { return each.boxes || each.is_computed(); }))
        return {};
    std::vector<group_tiling> all;
    for (const group_tiling& shape : shapes) {
        for (const auto& [cluster_m, cluster_n, splits] :
             {std::array{1, 1, 1}, {2, 1, 1}, {1, 2, 1}, {1, 1, 2}, {1, 1, 4}, {1, 1, 8}}) {
            const group_tiling wanted{shape.m, shape.n, shape.groups, shape.teams, cluster_m, cluster_n, splits};
            if (const auto tile = fit(target, problem, wanted))
                all.push_back(*tile);
        }
    }
    return all;
}

double expected_cycles(const chip& target, const group_problem& problem, const group_tiling& tile,
                       const symbol_values& sizes) {
    const auto parts = [&](const expr& extent, int step) {
        return std::ceil(static_cast<double>(extent.evaluate(sizes)) / step);
    };
    const contraction& product = problem.product;
    const double tiles = parts(ingot::product(product.batch), 1) * parts(product.left.rows, tile.m * tile.cluster_m) *
                         parts(product.right.rows, problem.columns(tile) * tile.cluster_n);
    // A cluster lies within one part of the chip, so large ones leave multiprocessors over.
    const int usable = tile.cluster() > 2 ? target.nominal_multiprocessors * 10 / 11 : target.nominal_multiprocessors;
    const double clusters = std::max(usable / tile.cluster(), 1);
    const double turns = std::ceil(tiles / clusters);
    const double steps = parts(product.depth, problem.stage_depth() * tile.splits);
    const double multiplying = steps * step_cycles(target, problem, tile, std::min(tiles, clusters) * tile.cluster());

    const double finishing = finishing_cycles(problem, tile);
    if (tile.splits > 1)
        return turns * (rates::exchange_start + tile.splits * rates::exchange_for_each_block + multiplying +
                        tile.m * tile.n * 4 / rates::exchanged_bytes + finishing);
    // Where all else is equal, sharing the left operand was the faster on the card.
    const double start = (tile.cluster() > 1 ? rates::cluster_start : 0) + tile.cluster_m;
    if (tile.teams == 1)
        return start + turns * (multiplying + rates::tile_change + finishing);
    // The last epilogue has the multiprocessor to itself.
    const double last = finishing_cycles(problem, {tile.m, tile.n}) + rates::tile_change;
    if (turns == 1)
        return start + rates::lone_team * (multiplying + last);
    return start + multiplying + (turns - 1) * std::max(multiplying + 0.14 * finishing, (multiplying + finishing) / 2) +
           last;
}

} // namespace ingot::gpu
