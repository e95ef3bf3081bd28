// Finds the products that are convolutions of few channels, and chooses their tiles.
#include "targets/gpu/conv/stem_tiling.hpp"

#include "targets/gpu/conv/convolution_view.hpp"
#include "targets/gpu/generators.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

namespace ingot::gpu {
namespace {

/// A warp multiplies this many positions at once, which keeps enough instructions in flight.
constexpr int warp_positions = 32;
constexpr int most_warps = 4;

/// The pixels that each thread fetches for a tile, about.
std::int64_t own_pixels(const chip& target, const stem_windows& windows, const stem_tiling& tile) {
    return ceil_div(product(windows.patch(tile)), tile.warps() * target.warp_size).constant();
}

std::int64_t registers_for(const chip& target, const stem_windows& windows, const stem_tiling& tile) {
    constexpr int addresses = 40;
    const matrix_instruction& unit = *windows.unit;
    const auto filter_words = static_cast<std::int64_t>(unit.a.elements() * size_of(unit.operand) / 4);
    const int pieces = std::max(unit.b.elements() / windows.pixel(), 1);
    return (windows.steps() * ((tile.filter_units * filter_words) + pieces)) +
           (std::int64_t{tile.filter_units} * tile.position_units * unit.c.elements()) +
           (own_pixels(target, windows, tile) * windows.channels) + addresses;
}

std::int64_t shared_bytes_for(const stem_windows& windows, const stem_tiling& tile) {
    constexpr int alignments = 256;
    const expr elements =
        2 * product(windows.stored_patch(tile)) * windows.pixel() + windows.filters_in(tile) * windows.filter_pitch();
    return (elements * size_of(windows.unit->operand)).constant() + alignments;
}

/// The tilings in which so many warps have so many units of filters each, and for which the chip has room.
std::vector<stem_tiling> fitting_tilings(const chip& target, const stem_windows& windows, int filter_units,
                                         int filter_warps) {
    constexpr int most_registers = 232;
    constexpr int most_loads = 48;
    constexpr int most_positions = 128;
    constexpr std::int64_t register_file = 65536;
    std::vector<stem_tiling> tilings;
    stem_tiling tile{.filter_units = filter_units,
                     .position_units = std::max(warp_positions / windows.unit->n, 1),
                     .filter_warps = filter_warps,
                     .position_warps = most_warps / filter_warps};
    const int least_positions = tile.position_warps * tile.position_units * windows.unit->n;
    for (int positions = least_positions; positions <= most_positions; positions *= 2) {
        for (tile.columns = positions; tile.columns >= windows.unit->n; tile.columns /= 2) {
            tile.rows = positions / tile.columns;
            const std::int64_t registers = registers_for(target, windows, tile);
            const std::int64_t blocks = std::min(register_file / (registers * tile.warps() * target.warp_size),
                                                 target.shared_bytes / shared_bytes_for(windows, tile));
            tile.resident_blocks = static_cast<int>(blocks);
            if ((tile.rows == 1 || windows.slide.lengths.size() > 1) && registers <= most_registers && blocks > 0 &&
                own_pixels(target, windows, tile) * windows.channels <= most_loads)
                tilings.push_back(tile);
        }
    }
    return tilings;
}

/// The cycles of each thing are fitted to times on an H200.
double expected_cycles(const chip& target, const stem_problem& problem, const stem_tiling& tile,
                       const symbol_values& sizes) {
    constexpr double product_cycles = 1.5;
    constexpr double fragment_cycles = 1.5;
    constexpr double pixel_cycles = 0.25;
    constexpr double tile_cycles = 150;
    constexpr double weight_cycles = 0.4;
    const stem_windows& windows = problem.windows;
    const auto count = [&](const expr& e) { return static_cast<double>(e.evaluate(sizes)); };
    const double tiles = count(product(problem.grid(tile))) * count(ceil_div(problem.gemm.n, windows.filters_in(tile)));
    const double turns = std::ceil(tiles / target.nominal_multiprocessors);
    const double fragments = 1.0 * tile.rows * tile.columns / windows.unit->n * tile.filter_warps;
    // A result costs about as much as two more steps.
    const double each = (fragments * (windows.steps() + 2) * ((tile.filter_units * product_cycles) + fragment_cycles)) +
                        (count(product(windows.patch(tile))) * pixel_cycles) + tile_cycles;
    const double start = weight_cycles * windows.filters_in(tile) * windows.taps();
    return (turns * each) + (std::min<double>(turns, tile.resident_blocks) * start);
}

} // namespace

std::string stem_tiling::name() const {
    return to_text(rows, "x", columns, "_units", filter_units, "x", position_units, "_warps", filter_warps, "x",
                   position_warps);
}

int stem_windows::pixel() const { return static_cast<int>(std::bit_ceil(static_cast<unsigned>(channels))); }
int stem_windows::pixel_bytes() const { return pixel() * static_cast<int>(size_of(unit->operand)); }

int stem_windows::taps() const {
    return static_cast<int>(product(std::vector<expr>(slide.lengths.begin(), slide.lengths.end())).constant());
}

int stem_windows::steps() const { return ((taps() * pixel()) + unit->k - 1) / unit->k; }

int stem_windows::filter_pitch() const { return rounded_up(steps() * unit->k, 128 / bytes_of(unit->operand)); }

std::vector<expr> stem_windows::sides(const stem_tiling& tile) const {
    std::vector<expr> sides(slide.lengths.size(), 1);
    sides.back() = tile.columns;
    if (sides.size() > 1)
        sides.end()[-2] = tile.rows;
    return sides;
}

std::vector<expr> stem_windows::patch(const stem_tiling& tile) const {
    std::vector<expr> pixels = sides(tile);
    for (std::size_t i = 0; i < pixels.size(); ++i)
        pixels[i] = (pixels[i] - 1) * slide.stride[i] + (slide.lengths[i] - 1) * slide.dilation[i] + 1;
    return pixels;
}

std::vector<expr> stem_windows::stored_patch(const stem_tiling& tile) const {
    // The lanes that share an access take four positions, and taps that may run on into the next line. That line then
    // begins in the banks after those of the last tap.
    constexpr int bank_bytes = 128;
    std::vector<expr> pixels = patch(tile);
    const std::int64_t wanted = ((slide.lengths.back() - 1) * slide.dilation.back()) + 1 + (3 * slide.stride.back());
    pixels.back() = pixels.back() + (wanted - pixels.back()) % (bank_bytes / pixel_bytes());
    return pixels;
}

std::optional<stem_problem> stem_problem::of(const chip& target, const codegen::fused_kernel& source) {
    const std::optional<convolution_view> view = convolution_view::of(source);
    if (!view || !view->groups.empty())
        return std::nullopt;
    const gemm_problem whole{target, source};
    const matrix_instruction* unit = whole.instruction;
    if (unit == nullptr || !whole.n.is_constant() || whole.n == 0 ||
        !has_stem_kernel(target, unit->operand, view->channels, view->slide))
        return std::nullopt;
    return stem_problem{whole, {unit, static_cast<int>(view->channels), view->slide}, view->image, view->positions};
}

std::vector<expr> stem_problem::grid(const stem_tiling& tile) const {
    std::vector<expr> counts = positions;
    const std::vector<expr> sides = windows.sides(tile);
    for (std::size_t i = 0; i < sides.size(); ++i)
        counts[i + 1] = ceil_div(counts[i + 1], sides[i]);
    return counts;
}

bool has_stem_kernel(const chip& target, element_type type, std::int64_t channels, const op::unfold& windows) {
    const auto unit = std::ranges::find(target.matrix_instructions, type, &matrix_instruction::operand);
    // Beyond this nothing fits, and within it no size overflows.
    const auto is_short = [](std::int64_t length) { return length <= 256; };
    if (unit == target.matrix_instructions.end() || channels * size_of(type) >= widest_access ||
        windows.lengths.empty() || windows.lengths.size() > 3 || !std::ranges::all_of(windows.lengths, is_short) ||
        !std::ranges::all_of(windows.stride, is_short) || !std::ranges::all_of(windows.dilation, is_short))
        return false;
    return !fitting_tilings(target, {&*unit, static_cast<int>(channels), windows}, 1, 1).empty();
}

std::optional<codegen::kernel_plan> plan_stem(const chip& target, const codegen::fused_kernel& source) {
    const std::optional<stem_problem> problem = stem_problem::of(target, source);
    if (!problem)
        return std::nullopt;
    codegen::kernel_plan plan;
    for (const expr& symbol : product(problem->positions).symbols())
        plan.typical_sizes[symbol.name()] = std::clamp<std::int64_t>(128, symbol.range().low, symbol.range().high);
    std::multimap<double, stem_tiling> by_cycles;
    for (const int units : {1, 2, 4})
        for (int warps = 1; warps <= 4; ++warps)
            for (const stem_tiling& tile : fitting_tilings(target, problem->windows, units, warps))
                by_cycles.emplace(expected_cycles(target, *problem, tile, plan.typical_sizes), tile);
    constexpr std::size_t most = 12;
    for (const auto& [cycles, tile] : by_cycles)
        if (plan.candidates.size() < most)
            plan.candidates.push_back({tile.name(), [&target, problem, tile](codegen::emitter& body) {
                                           return generate_stem(target, body, *problem, tile);
                                       }});
    plan.generate = plan.candidates.at(0).generate;
    return plan;
}

} // namespace ingot::gpu
