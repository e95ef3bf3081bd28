// Finds the convolutions that gain from staging their pixels once for all taps, and chooses their tiles.
#include "targets/gpu/conv/halo_tiling.hpp"

#include "targets/gpu/generators.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace ingot::gpu {
namespace {

constexpr int element_bytes = 2;

/// What one multiprocessor does in a cycle, and the cycles that things take.
namespace rates {
constexpr double products = 2048;
constexpr double shared_bytes = 128;
constexpr double fetched_bytes = 48;
/// Of a piece of each of the producer's threads: to copy it, and to find it in a new patch.
constexpr double piece = 55;
constexpr double aimed_piece = 40;
/// How much longer a piece takes for each further line of the cache that eight threads touch.
constexpr double scattering = 0.2;
constexpr double tma_line = 1.5;
constexpr double stage_start = 40;
} // namespace rates

/// The last two of the values for each axis.
cell last_two(const std::vector<std::int64_t>& values) {
    return {values.size() > 1 ? static_cast<int>(values.end()[-2]) : 1, static_cast<int>(values.back())};
}

std::vector<expr> batch_of(const halo_problem& problem, const halo_tiling& tiling) {
    std::vector<expr> batch = problem.view.groups;
    std::ranges::copy(problem.grid(tiling), std::back_inserter(batch));
    batch.emplace_back(problem.taps());
    return batch;
}

/// The parts of a window that a stage may take.
std::vector<cell> tap_boxes(const cell& window) {
    constexpr int most = 49;
    std::vector<cell> boxes;
    for (int count = 2; count <= std::min(window.row * window.column, most); ++count)
        if (window.column % count == 0)
            boxes.push_back({1, count});
        else if (count % window.column == 0 && window.row % (count / window.column) == 0)
            boxes.push_back({count / window.column, window.column});
    return boxes;
}

/// Gives a shape its stages, if the chip has room for it.
std::optional<halo_tiling> fit(const chip& target, const halo_problem& problem, halo_tiling tiling) {
    constexpr int most_pieces = 14;
    constexpr int most_products = 128;
    constexpr int mbarrier_bytes = 1024;
    const int products = tiling.product.units() * tiling.tap_count() * tiling.depth * element_bytes / wgmma_k_bytes;
    if (tiling.product.accumulators() > 128 || problem.pieces(tiling) > most_pieces || products > most_products)
        return std::nullopt;
    const int room = target.shared_bytes - mbarrier_bytes - problem.epilogue_for(tiling).shared_bytes();
    tiling.product.stages = std::min(room / problem.stage_bytes(tiling), 8);
    return tiling.product.stages >= 3 ? std::optional{tiling} : std::nullopt;
}

std::vector<halo_tiling> halo_tilings(const chip& target, const halo_problem& problem) {
    constexpr std::array<cell, 13> shapes{{{1, 64},
                                           {1, 128},
                                           {1, 256},
                                           {8, 8},
                                           {8, 16},
                                           {16, 8},
                                           {8, 24},
                                           {24, 8},
                                           {16, 16},
                                           {8, 32},
                                           {32, 8},
                                           {16, 24},
                                           {16, 32}}};
    std::vector<wgmma_tiling> products;
    for (const int n : {8, 16, 32, 48, 64, 80, 96, 128})
        if (n < std::max<std::int64_t>(2 * problem.gemm.n.constant(), 9))
            products.insert(products.end(), {{.n = n, .warpgroups = 1, .ping_pong = 2}, {.n = n, .warpgroups = 2}});
    std::vector<halo_tiling> all;
    for (const cell& taps : tap_boxes(last_two(problem.view.slide.lengths))) {
        for (const cell& positions : shapes) {
            for (wgmma_tiling product : products) {
                product.m = positions.row * positions.column;
                if (product.m % (product.warpgroups * wgmma_rows) != 0 ||
                    (positions.row > 1 && problem.view.slide.lengths.size() == 1))
                    continue;
                // The second warpgroup's units must lie as the first's do.
                if (product.warpgroups == 2 && positions.row > 8 && positions.row % 16 != 0)
                    continue;
                for (int depth = 16; depth <= 64 && depth < std::max<std::int64_t>(2 * problem.view.channels, 17);
                     depth *= 2)
                    if (const auto tiling = fit(target, problem, {product, positions, taps, depth}))
                        all.push_back(*tiling);
            }
        }
    }
    return all;
}

expr tiles_of(const halo_problem& problem, const halo_tiling& tiling) {
    return product(problem.view.groups) * product(problem.grid(tiling)) * ceil_div(problem.gemm.n, tiling.product.n);
}

double expected_cycles(const chip& target, const halo_problem& problem, const halo_tiling& tiling,
                       const symbol_values& sizes) {
    const wgmma_tiling& product = tiling.product;
    const double chunks = std::ceil(static_cast<double>(problem.view.channels) / tiling.depth);
    const double depth = tiling.tap_count() * tiling.depth;
    const double operand_bytes = 1.0 * product.m / wgmma_rows * (wgmma_rows + product.n) * depth * element_bytes;
    const double scattering = 1 + (rates::scattering * ((64.0 / tiling.depth) - 1));
    const double stage =
        rates::stage_start + overlapped_cycles(std::array{
                                 product.m * product.n * depth / rates::products,
                                 (operand_bytes + problem.stage_bytes(tiling)) / rates::shared_bytes,
                                 problem.stage_bytes(tiling) / rates::fetched_bytes,
                                 problem.pieces(tiling) * (rates::piece * scattering + rates::aimed_piece / chunks),
                                 tiling.tap_count() * product.n * rates::tma_line,
                             });
    const auto tiles = static_cast<double>(tiles_of(problem, tiling).evaluate(sizes));
    // Nothing is multiplied before a whole stage has arrived.
    return (problem.stage_bytes(tiling) / rates::fetched_bytes) +
           cycles_of_turns(problem.gemm, product, std::ceil(tiles / target.nominal_multiprocessors),
                           chunks * problem.taps() / tiling.tap_count() * stage);
}

/// Equal sizes at which there are many positions.
symbol_values large_sizes(const expr& positions) {
    constexpr std::int64_t many = 1 << 18;
    symbol_values sizes;
    for (std::int64_t each = 1; each <= many && (each == 1 || positions.evaluate(sizes) < many); each *= 2)
        for (const expr& symbol : positions.symbols())
            sizes[symbol.name()] = std::clamp(each, symbol.range().low, symbol.range().high);
    return sizes;
}

} // namespace

coordinates halo_tiling::position_of(const expr& row) const {
    const auto [rows, columns] = unit();
    const int across = positions.column / columns;
    return {row / wgmma_rows / across * rows + row % wgmma_rows / columns,
            row / wgmma_rows % across * columns + row % columns};
}

std::string halo_tiling::name() const {
    return to_text("halo_", positions.row, "x", positions.column, "x", product.n, "_taps", taps.row, "x", taps.column,
                   "x", depth, "_pingpong", product.ping_pong, "_stages", product.stages);
}

std::optional<halo_problem> halo_problem::of(const chip& target, const codegen::fused_kernel& source) {
    const std::optional<convolution_view> view =
        target.wgmma && target.tma ? convolution_view::of(source) : std::nullopt;
    // Beyond this nothing fits, and within it no size overflows.
    const auto is_short = [](std::int64_t length) { return length <= 512; };
    if (!view || view->slide.lengths.empty() || view->slide.lengths.size() > 3 ||
        !std::ranges::all_of(view->slide.lengths, is_short) || !std::ranges::all_of(view->slide.dilation, is_short) ||
        !std::ranges::all_of(view->slide.stride, is_short) || last_two(view->slide.stride) != cell{1, 1})
        return std::nullopt;
    halo_problem problem{{target, source}, *view};
    // A tile's rows do not lie at one distance.
    problem.gemm.output.reset();
    const halo_tiling any{.positions = {1, wgmma_rows}, .taps = last_two(view->slide.lengths)};
    if (problem.gemm.instruction == nullptr || bytes_of(problem.gemm.type) != element_bytes ||
        !problem.gemm.n.is_constant() || problem.gemm.n == 0 ||
        bytes_of(problem.gemm.type, problem.pixels(source, any).direct_lanes) != widest_access ||
        !problem.filters(source, any).tma)
        return std::nullopt;
    return problem;
}

int halo_problem::taps() const { return static_cast<int>(gemm.k.constant() / view.channels); }
cell halo_problem::dilation() const { return last_two(view.slide.dilation); }

std::vector<expr> halo_problem::sides(const halo_tiling& tiling) const {
    std::vector<expr> all(view.positions.size(), 1);
    all.end()[-2] = tiling.positions.row;
    all.back() = tiling.positions.column;
    return all;
}

std::vector<expr> halo_problem::grid(const halo_tiling& tiling) const {
    std::vector<expr> counts = sides(tiling);
    for (std::size_t i = 0; i < counts.size(); ++i)
        counts[i] = ceil_div(view.positions[i], counts[i]);
    return counts;
}

cell halo_problem::patch(const halo_tiling& tiling) const {
    return tiling.positions +
           cell{(tiling.taps.row - 1) * dilation().row, (tiling.taps.column - 1) * dilation().column};
}

int halo_problem::patch_lines(const halo_tiling& tiling) const {
    // Eight threads write together, and take this many neighbouring pixels.
    const int together = 8 * widest_access / (tiling.depth * element_bytes);
    const auto [rows, columns] = patch(tiling);
    return rounded_up((rows * columns) - together, 2 * together) + together;
}

int halo_problem::pieces(const halo_tiling& tiling) const {
    const int all = patch_lines(tiling) * tiling.depth * element_bytes / widest_access;
    return rounded_up(all, warpgroup_threads) / warpgroup_threads;
}

int halo_problem::stage_bytes(const halo_tiling& tiling) const {
    const int line = tiling.depth * element_bytes;
    return (rounded_up(patch_lines(tiling), 8) + tiling.tap_count() * tiling.product.n) * line;
}

tile_source halo_problem::pixels(const codegen::fused_kernel& source, const halo_tiling& tiling) const {
    const auto index = [view = view, sides = sides(tiling),
                        width = patch(tiling).column](const tensor_index& batch, const expr& pixel, const expr& k) {
        const std::size_t lead = view.groups.size();
        const std::size_t axes = view.slide.lengths.size();
        const tensor_index tap =
            delinearize(batch.back(), std::vector<expr>(view.slide.lengths.begin(), view.slide.lengths.end()));
        tensor_index at{batch[lead], (lead == 0 ? 0 : batch[0]) * view.channels + k};
        for (std::size_t i = 0; i < axes; ++i) {
            const expr corner = batch[lead + 1 + i] * sides[i + 1] * view.slide.stride[i];
            const expr within = i + 1 == axes ? pixel % width : i + 2 == axes ? pixel / width : 0;
            // What lies past the image's borders only reaches results that are not stored.
            at.push_back(min(corner + tap[i] * view.slide.dilation[i] + within, view.image->dims()[i + 2] - 1));
        }
        return at;
    };
    tile_source made{view.image, batch_of(*this, tiling), patch(tiling).row * patch(tiling).column, view.channels,
                     index};
    made.examine(source, true);
    return made;
}

tile_source halo_problem::filters(const codegen::fused_kernel& source, const halo_tiling& tiling) const {
    const auto index = [whole = gemm.right().index, view = view](const tensor_index& batch, const expr& filter,
                                                                 const expr& k) {
        return whole({batch.begin(), batch.begin() + std::ssize(view.groups)}, filter,
                     batch.back() * view.channels + k);
    };
    tile_source made{gemm.right().ins, batch_of(*this, tiling), gemm.n, view.channels, index};
    made.examine(source, true);
    return made;
}

register_split halo_problem::registers(const halo_tiling& tiling) const {
    if (tiling.product.accumulators() <= 64)
        return {};
    return pieces(tiling) <= 8 ? register_split{88, 208} : register_split{104, 200};
}

epilogue_plan halo_problem::epilogue_for(const halo_tiling& tiling) const {
    constexpr int for_addresses_and_arithmetic = 52;
    constexpr int unsplit_registers = 168;
    const wgmma_tiling& product = tiling.product;
    return {.means = store_means::shared,
            .size = {product.m, product.n},
            .type = gemm.accumulator_type,
            .warps = product.consumers() * warpgroup_warps,
            .chunk = {wgmma_rows / warpgroup_warps, std::gcd(product.n, 32)},
            .spare_registers = std::max(registers(tiling).consumer, unsplit_registers) - product.accumulators() -
                               for_addresses_and_arithmetic};
}

std::vector<codegen::kernel_plan> with_halo_plan(const chip& target, const codegen::fused_kernel& source,
                                                 std::vector<codegen::kernel_plan> plans) {
    const std::optional<halo_problem> problem = halo_problem::of(target, source);
    if (!problem)
        return plans;
    codegen::kernel_plan plan{.typical_sizes = large_sizes(problem->gemm.m)};
    std::multimap<double, halo_tiling> by_cycles;
    for (const halo_tiling& tiling : halo_tilings(target, *problem))
        by_cycles.emplace(expected_cycles(target, *problem, tiling, plan.typical_sizes), tiling);
    const wgmma_problem gemm{target, source};
    double gemm_cycles = HUGE_VAL;
    for (const wgmma_tiling& tiling : wgmma_tilings(target, gemm))
        gemm_cycles = std::min(gemm_cycles, expected_cycles(target, gemm, tiling, plan.typical_sizes));
    constexpr double hopeless = 1.5;
    constexpr std::size_t most = 16;
    for (const auto& [cycles, tiling] : by_cycles)
        if (plan.candidates.size() < most && cycles < hopeless * gemm_cycles)
            plan.candidates.push_back({tiling.name(), [&target, problem, tiling](codegen::emitter& body) {
                                           return generate_halo(target, body, *problem, tiling);
                                       }});
    constexpr double clear_gain = 0.9;
    const bool is_faster = !by_cycles.empty() && by_cycles.begin()->first < clear_gain * gemm_cycles;
    if (gemm.m.is_constant()) {
        std::vector<codegen::kernel_plan::candidate>& all = plans.back().candidates;
        all.insert(is_faster ? all.begin() : all.end(), plan.candidates.begin(), plan.candidates.end());
        plans.back().generate = all.front().generate;
    } else if (is_faster) {
        // The GEMM keeps the calls with few tiles, and those whose tiles would mostly overhang.
        const halo_tiling& best = by_cycles.begin()->second;
        plan.guard = both(less_equal(target.nominal_multiprocessors, tiles_of(*problem, best)),
                          less(product(problem->grid(best)) * best.product.m, 2 * gemm.m));
        plan.generate = plan.candidates.front().generate;
        plans.insert(plans.begin(), plan);
    }
    return plans;
}

} // namespace ingot::gpu
