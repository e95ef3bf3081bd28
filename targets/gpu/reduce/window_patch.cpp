// Finds the reduce kernels whose rows are overlapping windows, and chooses the patch of each thread.
#include "targets/gpu/reduce/window_patch.hpp"

#include "src/ops/primitives.hpp"
#include "targets/gpu/arch/card.hpp"
#include "targets/gpu/generators.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace ingot::gpu {
namespace {

/// The limits of a patch. Longer code takes longer to compile, and runs no faster.
constexpr int most_results = 64;
constexpr double most_registers = 200;
constexpr double most_unrolled = 3600;

/// True if the kernel only has results for each row, and needs none of them to compute another reduction's terms.
bool takes_one_pass(const codegen::fused_kernel& source) {
    const kernel_domain& domain = source.domain();
    for (std::size_t i = 0; i < source.outputs().size(); ++i)
        if (!source.is_per_row(i))
            return false;
    return std::ranges::none_of(domain.cores(), [&](instruction_ref core) { return domain.is_placed(core->input(0)); });
}

/// The axes along which the domain reduces the windows of `ins`; none if it does something else.
std::vector<window_axis> windows_of(const kernel_domain& domain, instruction_ref ins) {
    const auto* windows = ins->get_operator().get_if<op::unfold>();
    const std::size_t rank = domain.dims().size();
    const std::size_t count = windows == nullptr ? 0 : windows->lengths.size();
    if (count == 0 || 2 * count > rank ||
        !std::ranges::equal(std::span{ins->dims()}.last(2 * count), std::span{domain.dims()}.last(2 * count)))
        return {};
    for (std::size_t axis = 0; axis < rank; ++axis)
        if (domain.dims()[axis] != 1 && domain.reduced()[axis] != (axis >= rank - count))
            return {};
    std::vector<window_axis> axes;
    for (std::size_t i = 0; i < count; ++i)
        axes.push_back({rank - (2 * count) + i, rank - count + i, windows->stride[i], windows->dilation[i]});
    return axes;
}

/// How many of the input's elements along an axis the windows of `side` neighbouring results read.
double count_places(const window_axis& along, int side, std::int64_t taps) {
    std::set<std::int64_t> places;
    for (std::int64_t term = 0; term < side * taps; ++term)
        places.insert((term / taps * along.stride) + (term % taps * along.dilation));
    return static_cast<double>(places.size());
}

/// What one thread does for a patch. The costs here and in `expected_cycles` are fitted to times on an H200.
struct patch_work {
    patch_work(const codegen::fused_kernel& source, const window_problem& problem, const window_patch& patch)
        : results(patch.rows * patch.columns * patch.lanes) {
        double loads = 1;
        // Neighbours along a line are in one block, and share their loads in its cache.
        double fetches = 1;
        for (std::size_t i = 0; i < problem.windows.size(); ++i) {
            const window_axis& each = problem.windows[i];
            const expr& extent = problem.dims[each.axis];
            const int side = problem.side(patch, each.axis);
            const std::int64_t taps = problem.dims[each.tap_axis].constant();
            const double places = count_places(each, side, taps);
            const auto own = static_cast<double>(side * each.stride);
            // A patch that spans an axis knows where its padding is.
            const double unrolled = extent == side && side >= taps ? std::min(places, own) : places;
            turns *= i < patch.looped_axes ? static_cast<double>(taps) : 1;
            loads *= i < patch.looped_axes ? static_cast<double>(side * taps) : unrolled;
            fetches *= i + 1 < problem.windows.size() ? places : own;
            if (extent.is_constant())
                repeats *= static_cast<double>((ceil_div(extent, side) * side).constant()) /
                           static_cast<double>(extent.constant());
        }
        const std::vector<instruction_ref>& cores = source.domain().cores();
        const auto taps = static_cast<double>(problem.taps());
        const double sums = results * static_cast<double>(cores.size());
        const double words = std::max(patch.lanes * source.element_sizes().first / 4.0, 1.0);
        loads += factors_of(cores.front()).size() > 1 ? taps : 0;
        instructions = (sums * (taps + 13)) + (loads * (patch.lanes + 5)) + 28;
        bytes = ((fetches / 2) + (patch.rows * patch.columns)) * words * 4;
        registers = (sums * static_cast<double>(size_of(compute_type(cores.front()->type()))) / 4) +
                    (0.7 * loads / turns * words) + 24;
    }

    double results;
    /// How often a result is computed, on average, because the last patch along an axis overlaps its neighbour.
    double repeats = 1;
    double turns = 1;
    double instructions = 0;
    double bytes = 0;
    double registers = 0;
};

double expected_cycles(const chip& target, const patch_work& work, std::int64_t results) {
    constexpr double crowded_instruction = 0.55;
    constexpr double lone_instruction = 1.3;
    constexpr double bytes_per_cycle = 21;
    constexpr double latency = 220;
    // Overlapping patches store in branches.
    const double slowdown = work.repeats > 1 ? 1.2 : 1;
    const double threads = static_cast<double>(results) * work.repeats / work.results / target.nominal_multiprocessors;
    const double blocks = std::ceil(threads / window_threads);
    const double waves = std::ceil(blocks / std::clamp(std::floor(512 / work.registers), 1.0, 16.0));
    return slowdown *
           (std::hypot(blocks * work.instructions * crowded_instruction, threads * work.bytes / bytes_per_cycle) +
            (waves * ((work.turns * latency) + (work.instructions * lone_instruction))));
}

/// The sides that a patch may have along the window's axis that is `from_last` before the last.
std::vector<int> possible_sides(const window_problem& problem, std::size_t from_last) {
    if (from_last >= problem.windows.size())
        return {1};
    const std::size_t axis = problem.windows[problem.windows.size() - 1 - from_last].axis;
    const expr& extent = problem.dims[axis];
    // A size that is not known may be small.
    const std::int64_t longest =
        extent.is_constant() ? extent.constant() : std::min<std::int64_t>(extent.range().high, 4);
    std::vector<int> sides{1};
    for (int side = 2; side <= std::min<std::int64_t>(longest, 16) && axis != problem.kept.back(); ++side)
        sides.push_back(side);
    return sides;
}

std::vector<window_patch> possible_patches(const codegen::fused_kernel& source, const window_problem& problem) {
    const std::size_t innermost = problem.kept.back();
    const int most_lanes = std::ranges::count(problem.windows, innermost, &window_axis::axis) != 0
                               ? 1
                               : lanes_dividing(problem.dims[innermost], preferred_lanes(source));
    std::vector<window_patch> patches;
    for (const int rows : possible_sides(problem, 1))
        for (const int columns : possible_sides(problem, 0))
            for (int lanes = most_lanes; lanes > 0; lanes /= 2)
                for (std::size_t looped = 0; looped < problem.windows.size(); ++looped)
                    // A small window needs no loop, and rows share nothing in one over their own taps.
                    if (rows * columns * lanes <= most_results &&
                        (looped == 0 || (problem.taps() > 16 && (rows == 1 || looped + 1 < problem.windows.size()))))
                        patches.push_back({rows, columns, lanes, looped});
    return patches;
}

/// The best patches for a kernel of `count` results, from the fastest on. None if the windows are so large that
/// several threads had better share each.
std::vector<window_patch> ranked_patches(const chip& target, const codegen::fused_kernel& source,
                                         const window_problem& problem, std::int64_t count) {
    constexpr std::int64_t longest_alone = 128;
    if (problem.tap_counts(0, problem.windows.size()).back().constant() > longest_alone ||
        (problem.taps() > longest_alone && count < std::int64_t{window_threads} * target.nominal_multiprocessors))
        return {};
    std::multimap<double, window_patch> by_cycles;
    for (const window_patch& patch : possible_patches(source, problem)) {
        const patch_work work{source, problem, patch};
        const bool is_short = work.instructions / work.turns <= most_unrolled;
        if (is_short && work.registers <= most_registers)
            by_cycles.emplace(expected_cycles(target, work, count), patch);
    }
    constexpr std::size_t most = 16;
    std::vector<window_patch> best;
    for (const auto& [cycles, patch] : by_cycles)
        if (best.size() < most)
            best.push_back(patch);
    return best;
}

} // namespace

std::vector<instruction_ref> factors_of(instruction_ref core) {
    instruction_ref terms = core->input(0);
    const bool has_products =
        core->as<op::reduce>().kind == op::reduce_kind::sum && is_float(terms->type()) && terms->name() == "mul";
    return has_products ? terms->inputs() : std::vector{terms};
}

std::string window_patch::name() const { return to_text(rows, "x", columns, "_lanes", lanes, "_loops", looped_axes); }

std::optional<window_problem> window_problem::of(const codegen::fused_kernel& source) {
    const kernel_domain& domain = source.domain();
    window_problem problem{.dims = domain.dims()};
    for (instruction_ref ins : source.body().instructions())
        if (problem.windows.empty())
            problem.windows = windows_of(domain, ins);
    for (const std::int64_t each : source.order())
        if (const auto axis = static_cast<std::size_t>(each); !domain.reduced()[axis] && problem.dims[axis] != 1)
            problem.kept.push_back(axis);
    if (problem.windows.empty() || problem.kept.empty() || product(problem.dims) == 0 || !takes_one_pass(source))
        return std::nullopt;
    // Neighbouring threads walk the innermost axis, so a patch saves nothing along that.
    const auto overlaps = [&](const window_axis& each) {
        const expr span = (problem.dims[each.tap_axis] - 1) * each.dilation + 1;
        return each.axis != problem.kept.back() && problem.dims[each.axis] != 1 && each.stride < span.constant();
    };
    return std::ranges::any_of(problem.windows, overlaps) ? std::optional{problem} : std::nullopt;
}

std::vector<expr> window_problem::tap_counts(std::size_t first, std::size_t end) const {
    std::vector<expr> counts;
    for (std::size_t i = first; i < end; ++i)
        counts.push_back(dims[windows[i].tap_axis]);
    return counts;
}

int window_problem::side(const window_patch& patch, std::size_t axis) const {
    if (axis == windows.back().axis)
        return patch.columns;
    return windows.size() > 1 && axis == windows.end()[-2].axis ? patch.rows : 1;
}

std::vector<expr> window_problem::grid(const window_patch& patch) const {
    std::vector<expr> counts;
    for (const std::size_t axis : kept)
        counts.push_back(ceil_div(dims[axis], axis == kept.back() ? patch.lanes : side(patch, axis)));
    return counts;
}

std::vector<codegen::kernel_plan> plan_window_reduce(const chip& target, const codegen::fused_kernel& source,
                                                     bool general) {
    const std::optional<window_problem> problem = window_problem::of(source);
    if (!problem)
        return {};
    // Symbolic sizes get a patch for few and one for many results for each multiprocessor: {at most, typical}.
    using bucket = std::pair<std::int64_t, std::int64_t>;
    const expr results = product(problem->grid({}));
    const std::vector<bucket> buckets =
        general ? std::vector<bucket>{{0, 65536}} : std::vector<bucket>{{6144, 2048}, {0, 32768}};

    std::vector<codegen::kernel_plan> plans;
    for (const auto& [most, typical] : buckets) {
        const expr is_in_bucket = most == 0 ? 1 : at_most_per_multiprocessor(target, results, most);
        if (refuted(is_in_bucket))
            continue;
        const std::int64_t count =
            std::clamp(typical * target.nominal_multiprocessors, results.range().low, results.range().high);
        const std::vector<window_patch> patches = ranked_patches(target, source, *problem, count);
        if (patches.empty())
            return {};
        codegen::kernel_plan& plan = plans.emplace_back();
        plan.guard = is_in_bucket;
        for (const window_axis& each : problem->windows)
            plan.guard = both(plan.guard, less_equal(problem->side(patches[0], each.axis), problem->dims[each.axis]));
        for (const window_patch& patch : std::span{patches}.first(results.is_constant() ? patches.size() : 1))
            plan.candidates.push_back({patch.name(), [&target, problem, patch](codegen::emitter& body) {
                                           return generate_window_reduce(target, body, *problem, patch);
                                       }});
        plan.generate = plan.candidates.front().generate;
        if (proved(is_in_bucket))
            break;
    }
    return plans;
}

} // namespace ingot::gpu
