// Chooses how a product is tiled: for wgmma where the chip and the operands allow it, and otherwise for mma.
#include "targets/gpu/arch/card.hpp"
#include "targets/gpu/gemm/mma_tiling.hpp"
#include "targets/gpu/gemm/wgmma_tiling.hpp"
#include "targets/gpu/generators.hpp"
#include "targets/kernel/compile.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

namespace ingot::gpu {
namespace {

using candidate = codegen::kernel_plan::candidate;

/// Sizes at which the product has about `outputs` elements, as far as the symbols' ranges allow.
symbol_values sizes_giving(const gemm_problem& product, std::int64_t outputs) {
    const expr count = product.cores[0]->get_shape().element_count();
    symbol_values sizes;
    for (const expr& symbol : product.k.symbols())
        sizes[symbol.name()] = std::clamp<std::int64_t>(256, symbol.range().low, symbol.range().high);
    std::vector<expr> symbols;
    for (const expr& dim : product.cores[0]->dims())
        std::ranges::copy(dim.symbols(), std::back_inserter(symbols));
    for (std::int64_t each = 1; each <= outputs; each += each / 4 + 1) {
        for (const expr& symbol : symbols)
            sizes[symbol.name()] = std::clamp(each, symbol.range().low, symbol.range().high);
        if (count.evaluate(sizes) >= outputs)
            break;
    }
    return sizes;
}

/// The tilings from the fastest on, as a cost model expects them, without those that have no chance.
template <class Problem, class Tiling>
std::vector<candidate> ranked(const chip& target, const Problem& problem, const std::vector<Tiling>& tilings,
                              const symbol_values& sizes,
                              expr (*generate)(const chip&, codegen::emitter&, const Tiling&)) {
    constexpr double hopeless = 2;
    constexpr std::size_t most = 24;
    std::multimap<double, Tiling> by_cycles;
    for (const Tiling& tile : tilings)
        by_cycles.emplace(expected_cycles(target, problem, tile, sizes), tile);
    std::vector<candidate> best;
    for (const auto& [cycles, tile] : by_cycles)
        if (best.size() < most && cycles <= hopeless * by_cycles.begin()->first)
            best.push_back({tile.name(), [&target, generate, tile](codegen::emitter& body) {
                                return generate(target, body, tile);
                            }});
    return best;
}

/// For one of a kernel's many variants. Strength reduction finds next to nothing in it.
expr generate_variant(const chip& target, codegen::emitter& body, const wgmma_tiling& tiling) {
    kernel::skip_strength_reduction(body.code());
    return generate_wgmma_gemm(target, body, tiling);
}

/// A number of rows, which stands for all from the last sample's on, and what each tiling costs there.
struct row_sample {
    std::int64_t rows = 0;
    symbol_values sizes;
    /// Over that of the best.
    std::vector<double> costs;
};

std::vector<row_sample> sample_rows(const chip& target, const wgmma_problem& problem,
                                    const std::vector<wgmma_tiling>& tilings) {
    constexpr std::int64_t most_rows = 1 << 17;
    // What a launch takes whatever its tiling.
    constexpr double launch_cycles = 2000;
    const expr& count = problem.m;
    std::vector<row_sample> samples;
    // Four for each doubling, at multiples of the tiles' heights.
    for (std::uint64_t rows = wgmma_rows; rows <= most_rows;
         rows += std::max<std::uint64_t>(std::bit_floor(rows) / 4, wgmma_rows)) {
        row_sample& next = samples.emplace_back(row_sample{static_cast<std::int64_t>(rows)});
        next.sizes = sizes_for_rows(count, next.rows);
        for (const wgmma_tiling& tile : tilings)
            next.costs.push_back(launch_cycles + expected_cycles(target, problem, tile, next.sizes));
        const double least = std::ranges::min(next.costs);
        std::ranges::transform(next.costs, next.costs.begin(), [&](double cost) { return cost / least; });
        if (next.rows >= count.range().high)
            break;
    }
    return samples;
}

/// What each tiling loses in the mean beside the `chosen`, where each sample takes its best one. Large losses count
/// more, and so do powers of two, which batches and padded lengths mostly are.
std::vector<double> losses_beside(const std::vector<row_sample>& samples, const std::vector<std::size_t>& chosen) {
    std::vector<double> totals(samples.front().costs.size());
    double weights = 0;
    for (const row_sample& sample : samples) {
        const double weight = std::has_single_bit(static_cast<std::uint64_t>(sample.rows)) ? 3 : 1;
        weights += weight;
        double so_far = HUGE_VAL;
        for (const std::size_t tile : chosen)
            so_far = std::min(so_far, sample.costs[tile]);
        for (std::size_t tile = 0; tile < totals.size(); ++tile) {
            const double best = std::min(so_far, sample.costs[tile]);
            totals[tile] += weight * (best - 1) * (1 + 3 * (best - 1));
        }
    }
    for (double& total : totals)
        total /= weights;
    return totals;
}

/// A few tilings among which every sample finds a good one. After each new one, the others may give way to better ones.
/// Each costs a compile, so it must gain something for the whole program, of which this kernel is a `share`.
std::vector<std::size_t> cover(const std::vector<row_sample>& samples, double share) {
    constexpr std::size_t most = 10;
    constexpr double small_loss = 0.008;
    constexpr double least_gain = 0.0007;
    std::vector<std::size_t> chosen;
    for (double loss = HUGE_VAL; chosen.size() < most && loss > small_loss;) {
        const double before = loss;
        std::vector<std::size_t> more = chosen;
        more.insert(more.begin(), 0);
        for (auto place = more.begin(); place != more.end(); ++place) {
            std::vector<std::size_t> others(more.begin(), place);
            others.insert(others.end(), place + 1, more.end());
            const std::vector<double> losses = losses_beside(samples, others);
            const auto least = std::ranges::min_element(losses);
            *place = static_cast<std::size_t>(least - losses.begin());
            loss = *least;
        }
        if ((before - loss) * share < least_gain)
            break;
        chosen = std::move(more);
    }
    return chosen;
}

/// For a layer of a model, in which only the rows are symbolic. The best tiling there is the one whose last wave is
/// full, so each serves several ranges of rows.
std::vector<codegen::kernel_plan> plans_by_rows(const chip& target, const wgmma_problem& problem,
                                                const std::vector<wgmma_tiling>& tilings, double share) {
    const std::vector<row_sample> samples = sample_rows(target, problem, tilings);
    const std::vector<std::size_t> chosen = cover(samples, share);
    const auto best_at = [&](std::size_t i) {
        return std::ranges::min(chosen, {}, [&](std::size_t tile) { return samples[i].costs[tile]; });
    };
    const auto within = [&](std::size_t i) {
        return i + 1 == samples.size() ? 1 : less_equal(problem.m, samples[i].rows);
    };
    std::vector<codegen::kernel_plan> plans;
    for (const std::size_t tile : chosen) {
        std::vector<std::size_t> served;
        expr guard = 0;
        for (std::size_t i = 0; i < samples.size(); ++i) {
            if (best_at(i) == tile) {
                served.push_back(i);
                guard = guard + within(i) - (i == 0 ? 0 : within(i - 1));
            }
        }
        if (served.empty())
            continue;
        const symbol_values& sizes = samples[served[served.size() / 2]].sizes;
        std::vector<candidate> candidates =
            ranked(target, problem, std::vector{tilings[tile]}, sizes, generate_variant);
        std::ranges::copy_if(ranked(target, problem, tilings, sizes, generate_variant), std::back_inserter(candidates),
                             [&](const candidate& other) { return other.name != tilings[tile].name(); });
        plans.push_back({.guard = guard,
                         .generate = candidates.front().generate,
                         .candidates = candidates,
                         .typical_sizes = sizes});
    }
    plans.back().guard = 1;
    return plans;
}

/// TMA's coordinates have 32 bits. The variant that is not general promises that, and so may a large tensor's own
/// sizes.
bool has_short_coordinates(const wgmma_problem& problem) {
    const auto is_short = [](const std::optional<tma_matrix>& each) { return !each || each->has_short_coordinates(); };
    return problem.cores[0]->get_shape().element_count().is_constant() && problem.k.is_constant() &&
           is_short(problem.output) && std::ranges::all_of(problem.operands, [&](const tile_source& each) {
               return each.tma && is_short(each.tma);
           });
}

/// For a layer whose tensors have outgrown 32-bit indices. Its rows must still fit TMA's coordinates, and more rows of
/// 128 bytes than those would fill 256 GiB, which no card with warpgroups has. Its tile is quick to compile.
std::optional<codegen::kernel_plan> plan_for_huge_rows(const chip& target, const wgmma_problem& problem,
                                                       const codegen::fused_kernel& source) {
    constexpr std::int64_t most_rows = (std::int64_t{1} << 31) - (1 << 16);
    constexpr std::int64_t many_rows = 1 << 24;
    const auto is_short = [&](const std::optional<tma_matrix>& each) {
        return !each || each->has_short_coordinates(problem.m);
    };
    const expr result_bytes = source.outputs().front()->get_shape().element_count() * bytes_of(problem.output_type);
    if (!proved(less_equal(128 * problem.m, result_bytes)) || !is_short(problem.output) ||
        !std::ranges::all_of(problem.operands, is_short, &tile_source::tma))
        return std::nullopt;
    std::vector<wgmma_tiling> tilings = wgmma_tilings(target, problem);
    std::erase_if(tilings, [](const wgmma_tiling& tile) { return tile.accumulators() > 64 || tile.splits > 1; });
    if (tilings.empty())
        return std::nullopt;
    const symbol_values sizes = sizes_for_rows(problem.m, many_rows);
    return {
        {less_equal(problem.m, most_rows), ranked(target, problem, tilings, sizes, generate_variant).front().generate}};
}

} // namespace

std::vector<codegen::kernel_plan> plan_gemm(const chip& target, const codegen::fused_kernel& source, bool general) {
    const wgmma_problem problem{target, source};
    const mma_problem product{target, source};
    const expr outputs = product.cores[0]->get_shape().element_count();
    const bool is_layer = !product.m.is_constant() && ingot::product(product.batch).is_constant() &&
                          product.n.is_constant() && product.k.is_constant();
    if (general && is_layer)
        if (std::optional<codegen::kernel_plan> huge = plan_for_huge_rows(target, problem, source))
            return {std::move(*huge)};
    const std::vector<wgmma_tiling> for_wgmma =
        general && !has_short_coordinates(problem) ? std::vector<wgmma_tiling>{} : wgmma_tilings(target, problem);
    if (!for_wgmma.empty() && is_layer)
        return plans_by_rows(target, problem, for_wgmma, source.share());
    // Other symbolic sizes get a tiling for each of a few ranges of outputs per multiprocessor: {at most, typical}.
    using bucket = std::pair<std::int64_t, std::int64_t>;
    const std::vector<bucket> buckets =
        general ? std::vector<bucket>{{0, 8192}} : std::vector<bucket>{{4096, 1024}, {24576, 8192}, {0, 131072}};

    std::vector<codegen::kernel_plan> plans;
    for (const auto& [most, typical] : buckets) {
        const expr guard = most == 0 ? 1 : at_most_per_multiprocessor(target, outputs, most);
        if (!is_reachable(plans, guard))
            continue;
        const symbol_values sizes = sizes_giving(product, typical * target.nominal_multiprocessors);
        const std::vector<candidate> candidates =
            for_wgmma.empty() ? ranked(target, product, mma_tilings(target, product), sizes, generate_mma_gemm)
                              : ranked(target, problem, for_wgmma, sizes, generate_wgmma_gemm);
        offer_best(plans, guard, candidates, sizes);
    }
    return plans;
}

} // namespace ingot::gpu
