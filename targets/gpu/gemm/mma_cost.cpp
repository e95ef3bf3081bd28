// The cost model of the mma GEMM.
#include "targets/gpu/gemm/mma_tiling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ingot::gpu {
namespace {

/// Estimates of what one multiprocessor does in a cycle, beside those in the chip's description. They are Hopper's.
namespace rates {
constexpr double outputs = 12;
/// Threads' loads, where each brings only a few bytes.
constexpr double narrow_loads = 8;
/// The cycles of a block's first loads and last stores that no other block hides.
constexpr double matrix_latency = 250;
constexpr double plain_latency = 2000;
/// A large block that is alone takes this much longer: it leaves the multiprocessor idle at each barrier.
constexpr double alone = 1.15;

// These are for chips that want several warps on a SIMD. No card has checked them.
/// Between two instructions of one warp.
constexpr double issue_cycles = 4;
/// A warp's instructions in each stage for the loop, its barriers and its waits.
constexpr double loop_instructions = 16;
/// From a load until its data can be read.
constexpr double load_latency = 800;
} // namespace rates

/// An estimate of the vector instructions that a thread spends on its part of a stage.
double staging_instructions(const chip& target, const mma_problem& problem, const mma_tiling& tiling) {
    constexpr double for_element = 3;
    constexpr double for_address = 4;
    const double for_mask = problem.k % tiling.k == 0 ? 0 : 2;
    double count = 0;
    const std::vector<load_plan> plans = plan_loads(target, problem, tiling);
    for (std::size_t i = 0; i < plans.size(); ++i) {
        const tile_source& source = problem.operands[i];
        // What TMA could load is a plain matrix, whose addresses change only by a scalar.
        const double addressing = source.direct_lanes > 0 && source.tma ? for_mask : for_address;
        const double computing = source.direct_lanes == 0 ? plans[i].lanes * for_element : 0;
        const double transposing = plans[i].stack > 1 ? plans[i].lanes / 2.0 : 0;
        count += plans[i].pieces * (addressing + computing + transposing);
    }
    return count;
}

/// A warp's instructions in each stage that neither multiply nor compute.
double other_instructions(const chip& target, const mma_problem& problem, const mma_tiling& tiling) {
    const int steps = tiling.k / tiling.warps_k / unit_for(target, problem, tiling).k;
    // About every other read has a wait of its own, unless a turn waits for all at once.
    double count = rates::loop_instructions +
                   (steps * count_reads(target, problem, tiling) * (tiling.ping_pong_steps > 0 ? 1 : 1.5));
    // Each comes with a store to shared memory and a wait, or else with its place there.
    for (const load_plan& each : plan_loads(target, problem, tiling))
        count += each.pieces * (each.means == load_means::lds_load ? 2 : 3);
    return count;
}

/// For each unit of K. Matrix and vector instructions are issued at one port, and larger ones leave more of it free.
double arithmetic_cycles(const chip& target, const mma_problem& problem, const mma_tiling& tiling) {
    const matrix_unit unit = unit_for(target, problem, tiling);
    const double outputs = 1.0 * tiling.m * tiling.n * problem.core_count();
    if (target.wanted_warps == 0 || unit.instruction == nullptr)
        return outputs / unit.rate;
    // A SIMD has 16 lanes for a warp of 64, and 32 for one of 32.
    const double vector = staging_instructions(target, problem, tiling) * tiling.warps() / tiling.k /
                          multiprocessor::simds * (target.warp_size == 64 ? 4 : 1);
    if (target.each.matrix_issue_cycles == 0)
        return (outputs / unit.rate) + vector;
    const double issues = outputs / (unit.m * unit.n * unit.instruction->k) / multiprocessor::simds;
    return std::max(outputs / unit.rate, (issues * target.each.matrix_issue_cycles) + vector);
}

} // namespace

double expected_cycles(const chip& target, const mma_problem& problem, const mma_tiling& tiling,
                       const symbol_values& sizes) {
    const auto tiles = [&](const expr& extent, int step) {
        return std::ceil(static_cast<double>(extent.evaluate(sizes)) / step);
    };
    const double blocks = tiles(product(problem.batch), 1) * tiles(problem.m, tiling.m) * tiles(problem.n, tiling.n);
    const double depth = tiles(problem.k, tiling.k) * tiling.k;
    const double size = bytes_of(problem.type);
    const double n = tiling.n * problem.core_count();
    const double outputs = tiling.m * n;

    const double arithmetic = arithmetic_cycles(target, problem, tiling);
    const double pieces = 1.0 * count_loads(target, problem, tiling) * tiling.warps() * target.warp_size / tiling.k;
    const double fetching = std::max((tiling.m + n) * size / target.each.cached_bytes, pieces / rates::narrow_loads);
    // RDNA3 reads each operand into both halves of a wave.
    const matrix_instruction* unit = problem.instruction;
    const int copies = unit != nullptr ? unit->a.elements() * target.warp_size / (unit->m * unit->k) : 1;
    const double sharing = (tiling.m * (tiling.warps_n * copies + 1) + n * (tiling.warps_m * copies + 1)) * size /
                           target.each.shared_bytes_per_cycle;
    const double turns = std::ceil(blocks / target.nominal_multiprocessors);
    std::vector<double> parts{arithmetic, fetching, sharing};
    // The blocks that share a multiprocessor.
    const double together = target.wanted_warps > 0
                                ? std::clamp<double>(resident_blocks(target, problem, tiling), 1, std::max(turns, 1.0))
                                : 1;
    if (target.wanted_warps > 0 && unit != nullptr) {
        parts.push_back(other_instructions(target, problem, tiling) * tiling.warps() / multiprocessor::simds *
                        rates::issue_cycles / tiling.k);
        parts.push_back(rates::load_latency / (tiling.k * std::max(tiling.stages - 1, 1) * together));
    }
    // They overlap, but not perfectly.
    const auto [of_longest, of_all] = tiling.ping_pong_steps > 0 ? std::pair{0.85, 0.15} : std::pair{0.8, 0.2};
    const double step =
        of_longest * std::ranges::max(parts) + of_all * std::accumulate(parts.begin(), parts.end(), 0.0);
    const double work = depth * step + outputs * (3 + tiling.warps_k) / 4 / rates::outputs;

    const double latency = problem.instruction != nullptr ? rates::matrix_latency : rates::plain_latency;
    if (target.wanted_warps > 0) {
        // Each warp that a SIMD lacks leaves a part of the waits in the open.
        const double exposed =
            std::max(1 - (together * tiling.warps() / multiprocessor::simds / target.wanted_warps), 0.0);
        return turns * work * (1 + (exposed / 2)) + std::ceil(turns / together) * latency;
    }
    const int by_registers = outputs * tiling.warps_k > 128 * 128 ? 1 : 4;
    const int resident = std::min(target.shared_bytes / shared_bytes_for(target, problem, tiling), by_registers);
    // Between equals: a single wave gains by a deep ring, and several by room for more blocks.
    const int preference = turns == 1 ? -tiling.stages : tiling.stages;
    return turns * work * (resident == 1 && tiling.warps() > 4 ? rates::alone : 1) +
           std::ceil(turns / resident) * latency + preference;
}

} // namespace ingot::gpu
