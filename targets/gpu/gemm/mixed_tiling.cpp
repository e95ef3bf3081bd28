#include "targets/gpu/gemm/mixed_tiling.hpp"

#include "targets/gpu/generators.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

namespace ingot::gpu {
namespace {

/// What one multiprocessor does in a cycle, and the cycles that things take.
namespace rates {
/// Products, times the bytes of an activation.
constexpr double product_bytes = 4096;
/// With two consumers. On an H200 the time of decoding adds to that of the products.
constexpr double weights = 28;
/// Estimates: for other numbers of consumers, and how much longer int8 weights take.
constexpr double weights_of_one = 16;
constexpr double weights_of_four = 34;
constexpr double lookups = 1.4;
constexpr double cached_bytes = 68;
/// If all load at once.
constexpr double memory_bytes = 18;
constexpr double results = 8;
constexpr double cluster_start = 620;
constexpr double exchange_for_each_block = 230;
constexpr double exchanged_bytes = 10;
} // namespace rates

/// Gives a shape its stages: the deepest of which four fit.
std::optional<mixed_tiling> fit(const chip& target, const mixed_problem& problem, mixed_tiling tiling) {
    constexpr int reserved_bytes = 1536;
    constexpr int least_stages = 4;
    constexpr int most_stages = 8;
    if (tiling.units % problem.core_count() != 0 || tiling.accumulators() > (tiling.consumers() == 2 ? 128 : 32) ||
        (tiling.splits > 1 && tiling.accumulators() > 64))
        return std::nullopt;
    const int room =
        (target.shared_bytes / tiling.resident_blocks()) - reserved_bytes - problem.epilogue_for(tiling).shared_bytes();
    for (tiling.depth = 256; tiling.depth >= 64 * tiling.ways; tiling.depth /= 2) {
        tiling.stages = std::min(room / problem.stage_bytes(tiling), most_stages);
        if (tiling.stages >= least_stages && (problem.steps(tiling) >= 2 || (tiling.depth == 64 && tiling.splits == 1)))
            return tiling;
    }
    return std::nullopt;
}

double expected_cycles(const chip& target, const mixed_problem& problem, const mixed_tiling& tiling, double rows) {
    const auto count = [](const expr& x) { return static_cast<double>(x.constant()); };
    const double tiles = count(product(problem.batch) * ceil_div(problem.n, problem.columns(tiling)));
    const double blocks = tiles * std::ceil(rows / tiling.rows) * tiling.splits;
    // A cluster lies within one part of the chip, so large ones leave multiprocessors over.
    const int usable = target.nominal_multiprocessors * (tiling.splits > 2 ? 10 : 11) / 11;
    const double turns = std::ceil(blocks / usable);

    const double depth = static_cast<double>(problem.steps(tiling)) * tiling.depth;
    const double weights = turns * tiling.all_columns() * depth;
    const double consumers = tiling.consumers() * std::min<double>(turns, tiling.resident_blocks());
    const double decoded = consumers < 2   ? rates::weights_of_one
                           : consumers < 4 ? rates::weights
                                           : rates::weights_of_four;
    const std::array limits = {
        weights * (bytes_of(problem.type, tiling.rows) / rates::product_bytes +
                   (is_float(problem.type) ? 1 : rates::lookups) / decoded),
        turns * depth / tiling.depth * problem.stage_bytes(tiling) / rates::cached_bytes,
        tiles * tiling.all_columns() * count(problem.k) / 2 / rates::memory_bytes / target.nominal_multiprocessors,
    };
    // They overlap, but not perfectly: this norm is a little above the largest.
    constexpr double power = 4;
    double sum = 0;
    for (const double cycles : limits)
        sum += std::pow(cycles, power);

    const double results = tiling.rows * tiling.all_columns();
    const double exchange = tiling.splits == 1 ? 0
                                               : rates::cluster_start + tiling.splits * rates::exchange_for_each_block +
                                                     results * tiling.ways * 4 / rates::exchanged_bytes;
    return std::pow(sum, 1 / power) +
           std::ceil(turns / tiling.resident_blocks()) * (exchange + results / tiling.splits / rates::results);
}

/// From the fastest on.
std::vector<codegen::kernel_plan::candidate> ranked(const chip& target, const mixed_problem& problem,
                                                    const std::vector<mixed_tiling>& tilings, std::int64_t rows) {
    constexpr std::size_t most = 12;
    std::multimap<double, mixed_tiling> by_cycles;
    for (const mixed_tiling& each : tilings)
        by_cycles.emplace(expected_cycles(target, problem, each, static_cast<double>(rows)), each);
    std::vector<codegen::kernel_plan::candidate> best;
    for (const auto& [cycles, tiling] : by_cycles)
        if (best.size() < most)
            best.push_back({tiling.name(), [&target, tiling](codegen::emitter& body) {
                                return generate_mixed_gemm(target, body, tiling);
                            }});
    return best;
}

} // namespace

std::string mixed_tiling::name() const {
    return to_text("mixed_", rows, "x", all_columns(), "x", depth, "_warpgroups", warpgroups, "_splits", splits, "x",
                   ways, "_stages", stages);
}

int mixed_problem::factor_length(int core, const mixed_tiling& tiling) const {
    // The shortest line of a tile in shared memory.
    constexpr int least_bytes = 32;
    return std::max(tiling.depth / decoders[core].shared_run(tiling.depth) * factor_lanes(core),
                    least_bytes / bytes_of(type));
}

int mixed_problem::stage_bytes(const mixed_tiling& tiling) const {
    int bytes = bytes_of(type, tiling.rows * tiling.depth);
    for (int core = 0; core < core_count(); ++core)
        bytes += columns(tiling) * ((tiling.depth / 2) + bytes_of(type, factor_length(core, tiling)));
    return bytes;
}

epilogue_plan mixed_problem::epilogue_for(const mixed_tiling& tiling) const {
    return {.means = tiling.splits > 1 ? store_means::split_k : store_means::shared,
            .size = {tiling.rows, columns(tiling)},
            .cores = core_count(),
            .type = accumulator_type,
            .warps = tiling.consumers() * warpgroup_warps,
            .chunk = {unit_columns, unit_columns * tiling.units / core_count()},
            .spare_registers = 16,
            .splits = tiling.splits * tiling.ways,
            .splits_in_cluster = tiling.splits > 1,
            .splits_in_block = tiling.ways};
}

std::vector<mixed_tiling> mixed_tilings(const chip& target, const mixed_problem& problem) {
    std::vector<mixed_tiling> all;
    for (const int rows : {16, 32, 64, 96, 128, 192, 256})
        for (const auto& [warpgroups, ways] : {std::pair{1, 1}, {2, 1}, {1, 2}, {1, 4}})
            for (const int units : {1, 2})
                for (const int splits : {1, 2, 4, 8})
                    if (const auto tiling = fit(target, problem, {rows, warpgroups, units, splits, ways});
                        tiling && (ways == 1 || splits > 1))
                        all.push_back(*tiling);
    return all;
}

std::vector<codegen::kernel_plan> plan_mixed_gemm(const chip& target, const codegen::fused_kernel& source) {
    if (!target.wgmma || !target.tma)
        return {};
    const mixed_problem problem{target, source};
    const std::vector<mixed_tiling> tilings =
        problem.codes.empty() ? std::vector<mixed_tiling>{} : mixed_tilings(target, problem);
    std::vector<codegen::kernel_plan> plans;
    if (tilings.empty())
        return plans;
    constexpr std::array<std::int64_t, 8> limits{16, 32, 64, 128, 256, 512, 1024, 8192};
    for (const std::int64_t most : limits) {
        // On an H200 the wgmma GEMM is the faster for more rows of 16 bits. Its tiles decode each weight less often.
        if (is_float(problem.type) && most > 256)
            break;
        const expr guard = most == limits.back() ? 1 : less_equal(problem.m, most);
        if (!is_reachable(plans, guard))
            continue;
        const symbol_values sizes = sizes_for_rows(problem.m, most);
        const auto candidates = ranked(target, problem, tilings, std::max<std::int64_t>(problem.m.evaluate(sizes), 1));
        offer_best(plans, guard, candidates, sizes);
    }
    return plans;
}

} // namespace ingot::gpu
