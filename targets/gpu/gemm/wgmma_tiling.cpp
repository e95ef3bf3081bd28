#include "targets/gpu/gemm/wgmma_tiling.hpp"

#include "targets/gpu/gemm/block_scales.hpp"
#include "targets/gpu/gemm/split_float.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

namespace ingot::gpu {
namespace {

/// What each of three warpgroups begins with.
constexpr int third_of_registers = 168;

/// Rows, columns, warpgroups and the sides of a ping-pong. The odd widths are there to fill a last wave of tiles.
constexpr std::array<wgmma_tiling, 24> shapes{{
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
/// Of a warpgroup's stage of split floats.
constexpr double split_start = 450;
constexpr double split_column = 9;
/// Of an epilogue: what each result costs beside its arithmetic, and the rate of one and two warpgroups.
constexpr double result_ops = 9;
constexpr double ops_of_one = 72;
constexpr double ops_of_two = 96;
/// Beside the other side's products, the same costs more, and arithmetic much more.
constexpr double results_beside_products = 5;
constexpr double ops_beside_products = 22;
/// How much longer a side takes whose partner has no tile.
constexpr double lone_side = 1.1;
constexpr double tile_change = 100;
constexpr double cluster_start = 620;
constexpr double exchange_start = 360;
constexpr double exchange_for_each_block = 230;
constexpr double exchanged_bytes = 12.5;
} // namespace rates

bool is_computed(const tile_source& operand) { return !operand.tma && operand.direct_lanes == 0; }

bool can_load(const wgmma_problem& problem, const tile_source& each) {
    const int size = bytes_of(problem.type);
    if (is_computed(each))
        return &each != &problem.left() && size == 2 && problem.k.is_constant() &&
               each.computed_lanes * size == widest_access;
    if (problem.takes_tf32() && !each.tma && &each != &problem.left())
        return false;
    return (each.k_major || size == 2) && (each.tma || each.direct_lanes * size >= 4);
}

/// Gives a shape its stages and buffers, if it suits the product.
std::optional<wgmma_tiling> fit(const chip& target, const wgmma_problem& problem, wgmma_tiling tiling) {
    const int columns = problem.columns(tiling);
    const auto size = static_cast<int>(size_of(problem.output_type));
    if (columns % 16 != 0 || (problem.output && columns * size % 32 != 0) || problem.spare_registers(tiling) < 0 ||
        problem.gathered_pieces(tiling) > 24 || (tiling.cluster() > 1 && problem.fills_padding))
        return std::nullopt;
    if (problem.splits_floats && (tiling.units() > 1 || tiling.ping_pong > 1))
        return std::nullopt;
    // Along the columns, such a tile would arrive in many narrow boxes.
    if (!problem.right().k_major && columns > 64 && columns % 32 != 0)
        return std::nullopt;
    for (std::size_t i = 0; i < problem.operands.size(); ++i)
        if (!problem.operands[i].tma &&
            (tiling.multicast(i) > 1 || !std::has_single_bit(static_cast<unsigned>(problem.rows(i, tiling)))))
            return std::nullopt;
    if (problem.computes() && problem.gathered_pieces(tiling) > 8)
        return std::nullopt;
    const std::int64_t steps = ceil_div(problem.k, problem.stage_depth()).range().high;
    if (tiling.splits > 1 &&
        (tiling.ping_pong > 1 || tiling.m * tiling.n > 128 * 128 || steps < 2 * std::int64_t{tiling.splits} ||
         tiling.m * columns / tiling.splits % (tiling.warpgroups * warpgroup_threads) != 0))
        return std::nullopt;

    constexpr int mbarrier_bytes = 1024;
    const int stage_bytes = (tiling.m + tiling.n) * stage_k_bytes;
    const auto room = [&](int buffers) {
        tiling.buffers = buffers;
        return target.shared_bytes - mbarrier_bytes - problem.epilogue_for(tiling).shared_bytes() -
               (problem.splits_floats ? split_float::shared_bytes(tiling) : 0);
    };
    const int chunks = tiling.units() * columns / problem.epilogue_for(tiling).chunk.column;
    const int most_buffers = problem.output ? chunks : 1;
    constexpr int most_stages = 12;
    tiling.stages = std::min(room(std::min(most_buffers, 2)) / stage_bytes, most_stages);
    if (tiling.splits > 1)
        tiling.stages =
            static_cast<int>(std::min<std::int64_t>(tiling.stages, (steps + tiling.splits - 1) / tiling.splits + 1));
    // Beyond five stages, room for the results is worth more.
    tiling.stages = std::max(std::min({tiling.stages, room(most_buffers) / stage_bytes}), std::min(tiling.stages, 5));
    int buffers = most_buffers;
    while (room(buffers) < tiling.stages * stage_bytes && buffers > 1)
        --buffers;
    return tiling.stages >= 3 ? std::optional{tiling} : std::nullopt;
}

/// The cycles of one stage, while `busy` multiprocessors work.
double step_cycles(const chip& target, const wgmma_problem& problem, const wgmma_tiling& tiling, double busy) {
    // A lone warpgroup leaves the tensor cores idle while it adds or rounds.
    const double slowdown = (problem.promotes() || problem.rounds_left()) && tiling.warpgroups == 1 ? 1.5 : 1;
    // Three products, and a warpgroup's own work between them, which only another's products hide.
    const double split_cycles = rates::split_start + tiling.n * rates::split_column;
    double fetched = 0;
    for (std::size_t i = 0; i < problem.operands.size(); ++i) {
        const std::optional<tma_matrix>& tma = problem.operands[i].tma;
        fetched +=
            problem.rows(i, tiling) * (tma && tma->straddles_lines() ? rates::straddling : 1) / tiling.multicast(i);
    }
    const double units = tiling.warpgroups * tiling.units();
    const std::array limits = {
        slowdown * tiling.m * tiling.n * stage_k_bytes / rates::product_bytes,
        units * (wgmma_rows + tiling.n) * stage_k_bytes / rates::shared_bytes,
        (tiling.m + tiling.n) * stage_k_bytes / rates::lone_bytes,
        fetched * stage_k_bytes / rates::crowded_bytes * busy / target.nominal_multiprocessors,
        problem.gathered_pieces(tiling) * rates::gathered_piece,
        problem.computes() ? rates::decoding_start + problem.gathered_pieces(tiling) * rates::decoded_piece : 0,
        rates::least_step,
        problem.splits_floats ? std::max(3.0 * tiling.m * tiling.n * stage_k_bytes / rates::product_bytes, split_cycles)
                              : 0,
    };
    return overlapped_cycles(limits);
}

/// The cycles of a tile's epilogue in one block.
double finishing_cycles(const wgmma_problem& problem, const wgmma_tiling& tiling) {
    const double results = static_cast<double>(tiling.m) * problem.columns(tiling) / tiling.splits;
    const double passes = problem.output && tiling.splits == 1 && problem.columns(tiling) % 32 == 0 ? 1 : 1.4;
    if (tiling.ping_pong > 1)
        return results *
               (passes / rates::results_beside_products + problem.work.arithmetic / rates::ops_beside_products);
    return results * (passes * rates::result_ops + problem.work.arithmetic) /
           (tiling.warpgroups == 1 ? rates::ops_of_one : rates::ops_of_two);
}

} // namespace

std::string wgmma_tiling::name() const {
    return to_text(m, "x", n, "_warpgroups", warpgroups, "_pingpong", ping_pong, "_cluster", cluster_m, "x", cluster_n,
                   "_splits", splits, "_stages", stages);
}

wgmma_problem::wgmma_problem(const chip& target, const codegen::fused_kernel& source)
    : gemm_problem(target, source), output_type(source.outputs().front()->type()),
      fills_padding(!source.paddings().empty()) {
    // Beside a tensor that streams in, whole vectors of a row are worth the way through shared memory.
    if (work.streamed_bytes == 0)
        output = tma_matrix::of_output(source, batch, m, n);
    for (tile_source& each : operands)
        if (takes_tf32() && each.tma)
            each.tma->round_to_tf32();
}

bool wgmma_problem::computes() const { return std::ranges::any_of(operands, is_computed); }

int wgmma_problem::gathered_pieces(const wgmma_tiling& tiling) const {
    int pieces = 0;
    for (std::size_t i = 0; i < operands.size(); ++i)
        if (const tile_source& each = operands[i]; !each.tma)
            pieces += rows(i, tiling) * stage_depth() / (is_computed(each) ? each.computed_lanes : each.direct_lanes) /
                      warpgroup_threads;
    return pieces;
}

int wgmma_problem::held_registers(const wgmma_tiling& tiling) const {
    const int run = columns_per_scale(*this, columns(tiling));
    // The next step's scales of its rows and columns, and this step's products of them.
    const int across = run == 0 ? 0 : std::min(tiling.n / run, tiling.n / 4);
    const int scales = run == 0 ? 0 : 2 * tiling.units() + across + 2 * tiling.units() * across;
    // Both parts of a warp's 16 rows.
    const int left_parts = splits_floats ? stage_depth() : 0;
    const int rounded = rounds_left() ? tiling.units() * stage_depth() / 2 : 0;
    return tiling.accumulators() + (promotes() || splits_floats ? tiling.n / 2 : 0) + scales + left_parts + rounded;
}

register_split wgmma_problem::registers(const wgmma_tiling& tiling) const {
    const bool is_light = work.arithmetic <= 4 && work.cached_bytes + work.streamed_bytes == 0 && output;
    if (tiling.consumers() == 1 || held_registers(tiling) <= (is_light ? 128 : 64))
        return {};
    const int pieces = gathered_pieces(tiling);
    const int with_tma_alone = held_registers(tiling) > 192 || tiling.accumulators() > 128 ? 24 : 40;
    const int gathering = pieces <= (computes() ? 4 : 8) ? 88 : 120;
    const int producer = pieces == 0 ? with_tma_alone : gathering;
    return {producer, ((3 * third_of_registers) - producer) / 2};
}

int wgmma_problem::spare_registers(const wgmma_tiling& tiling) const {
    constexpr int addresses = 36;
    const int all = tiling.consumers() == 1 ? 248 : std::max(registers(tiling).consumer, third_of_registers);
    return all - held_registers(tiling) - addresses;
}

epilogue_plan wgmma_problem::epilogue_for(const wgmma_tiling& tiling) const {
    constexpr int for_arithmetic = 16;
    const bool is_tma = output && tiling.splits == 1;
    const int widest_chunk = output ? 128 / bytes_of(output_type) : 64 / core_count();
    return {.means = tiling.splits > 1 ? store_means::split_k
                     : is_tma          ? store_means::tma
                                       : store_means::shared,
            .size = {tiling.m, columns(tiling)},
            .cores = core_count(),
            .type = is_tma ? output_type : accumulator_type,
            .warps = tiling.consumers() * warpgroup_warps,
            .chunk = {wgmma_rows / warpgroup_warps, std::gcd(columns(tiling), widest_chunk)},
            .output = output,
            .buffers = tiling.buffers,
            .spare_registers = spare_registers(tiling) - for_arithmetic,
            .splits = tiling.splits,
            .splits_in_cluster = tiling.splits > 1};
}

std::vector<wgmma_tiling> wgmma_tilings(const chip& target, const wgmma_problem& problem) {
    const auto all_operands = [&](const auto& holds) { return std::ranges::all_of(problem.operands, holds); };
    if (!target.wgmma || !target.tma || !has_wgmma(problem.type) ||
        (problem.instruction == nullptr && !problem.splits_floats) || problem.k == 0 ||
        problem.operands.back().k_major != problem.right().k_major ||
        !all_operands(std::bind_front(can_load, std::cref(problem))))
        return {};
    // The producer's threads arrive once for a stage: after their copies, or after their stores.
    if (problem.computes() && !all_operands([](const tile_source& each) { return each.tma || is_computed(each); }))
        return {};
    std::vector<wgmma_tiling> all;
    for (const wgmma_tiling& shape : shapes) {
        for (const auto& [cluster_m, cluster_n, splits] :
             {std::array{1, 1, 1}, {2, 1, 1}, {1, 2, 1}, {1, 1, 2}, {1, 1, 4}, {1, 1, 8}}) {
            const wgmma_tiling wanted{shape.m,   shape.n, shape.warpgroups, shape.ping_pong, cluster_m,
                                      cluster_n, splits};
            if (const auto tiling = fit(target, problem, wanted))
                all.push_back(*tiling);
        }
    }
    return all;
}

double expected_cycles(const chip& target, const wgmma_problem& problem, const wgmma_tiling& tiling,
                       const symbol_values& sizes) {
    const auto parts = [&](const expr& extent, int step) {
        return std::ceil(static_cast<double>(extent.evaluate(sizes)) / step);
    };
    const double tiles = parts(product(problem.batch), 1) * parts(problem.m, tiling.m * tiling.cluster_m) *
                         parts(problem.n, problem.columns(tiling) * tiling.cluster_n);
    // A cluster lies within one part of the chip, so large ones leave multiprocessors over.
    const int usable = tiling.cluster() > 2 ? target.nominal_multiprocessors * 10 / 11 : target.nominal_multiprocessors;
    const double clusters = std::max(usable / tiling.cluster(), 1);
    const double turns = std::ceil(tiles / clusters);
    const double steps = parts(problem.k, problem.stage_depth() * tiling.splits);
    const double multiplying =
        steps * step_cycles(target, problem, tiling, std::min(tiles, clusters) * tiling.cluster());
    return cycles_of_turns(problem, tiling, turns, multiplying);
}

double overlapped_cycles(std::span<const double> limits) {
    constexpr double power = 6;
    double sum = 0;
    for (const double cycles : limits)
        sum += std::pow(cycles, power);
    return std::pow(sum, 1 / power);
}

double cycles_of_turns(const wgmma_problem& problem, const wgmma_tiling& tiling, double turns, double multiplying) {
    const double finishing = finishing_cycles(problem, tiling);
    if (tiling.splits > 1)
        return turns * (rates::exchange_start + tiling.splits * rates::exchange_for_each_block + multiplying +
                        tiling.m * tiling.n * 4 / rates::exchanged_bytes + finishing);
    // Where all else is equal, sharing the left operand was the faster on the card.
    const double start = (tiling.cluster() > 1 ? rates::cluster_start : 0) + tiling.cluster_m;
    if (tiling.ping_pong == 1)
        return start + turns * (multiplying + rates::tile_change + finishing);
    // The last epilogue has the multiprocessor to itself.
    const double last = finishing_cycles(problem, {tiling.m, tiling.n}) + rates::tile_change;
    if (turns == 1)
        return start + rates::lone_side * (multiplying + last);
    return start + multiplying + (turns - 1) * std::max(multiplying + 0.14 * finishing, (multiplying + finishing) / 2) +
           last;
}

} // namespace ingot::gpu
