// Chooses how a product is tiled: for warp groups where the chip and the operands allow it, and otherwise for warps.
#include "targets/gpu/generators.hpp"
#include "targets/gpu/group_tiling.hpp"
#include "targets/gpu/tiling.hpp"

#include <algorithm>
#include <map>

namespace ingot::gpu {
namespace {

using rival = fused::kernel_plan::rival;

/// Sizes at which the product has about `outputs` elements, as far as the symbols' ranges allow.
symbol_values sizes_giving(const contraction& product, std::int64_t outputs) {
    const expr count = product.core->get_shape().element_count();
    symbol_values sizes;
    for (const expr& symbol : product.depth.symbols())
        sizes[symbol.name()] = std::clamp<std::int64_t>(256, symbol.range().low, symbol.range().high);
    std::vector<expr> symbols;
    for (const expr& dim : product.core->dims())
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
std::vector<rival> ranked(const chip& target, const Problem& problem, const std::vector<Tiling>& tilings,
                          const symbol_values& sizes, expr (*generate)(const chip&, fused::emitter&, const Tiling&)) {
    constexpr double hopeless = 2;
    constexpr std::size_t most = 24;
    std::multimap<double, Tiling> by_cycles;
    for (const Tiling& tile : tilings)
        by_cycles.emplace(expected_cycles(target, problem, tile, sizes), tile);
    std::vector<rival> best;
    for (const auto& [cycles, tile] : by_cycles)
        if (best.size() < most && cycles <= hopeless * by_cycles.begin()->first)
            best.push_back({tile.name(),
                            [&target, generate, tile](fused::emitter& body) { return generate(target, body, tile); }});
    return best;
}

} // namespace

std::vector<fused::kernel_plan> plan_contract(const chip& target, const fused::fused_kernel& source, bool general) {
    const group_problem problem{source};
    const contraction& product = problem.product;
    const expr outputs = product.core->get_shape().element_count();
    // A bulk copy's coordinates have 32 bits, which only the variant that is not general can promise.
    const std::vector<group_tiling> for_groups = general ? std::vector<group_tiling>{} : group_tilings(target, problem);
    // Symbolic sizes get a tiling for each of a few ranges of outputs per multiprocessor: {at most, typical}.
    using bucket = std::pair<std::int64_t, std::int64_t>;
    const std::vector<bucket> buckets =
        general ? std::vector<bucket>{{0, 8192}} : std::vector<bucket>{{4096, 1024}, {24576, 8192}, {0, 131072}};

    std::vector<fused::kernel_plan> plans;
    for (const auto& [most, typical] : buckets) {
        const expr guard = most == 0 ? 1 : less_equal(outputs, most * target.multiprocessors);
        if (refuted(guard))
            continue;
        const symbol_values sizes = sizes_giving(product, typical * target.multiprocessors);
        const std::vector<rival> rivals =
            for_groups.empty() ? ranked(target, product, warp_tilings(target, product), sizes, generate_warp_contract)
                               : ranked(target, problem, for_groups, sizes, generate_group_contract);
        if (plans.empty() || plans.back().rivals.front().name != rivals.front().name)
            plans.push_back({.generate = rivals.front().generate, .rivals = rivals, .typical_sizes = sizes});
        plans.back().guard = guard;
        if (proved(guard))
            break;
    }
    return plans;
}

} // namespace ingot::gpu
