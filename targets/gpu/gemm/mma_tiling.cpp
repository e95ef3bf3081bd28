#include "targets/gpu/gemm/mma_tiling.hpp"

#include "src/ops/products/scaled_dot.hpp"
#include "targets/gpu/gemm/block_scales.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace ingot::gpu {
namespace {

// `k` and `stages` are the most that a shape takes. For a matrix instruction, `k` counts 16 bits.
constexpr std::array<mma_tiling, 12> matrix_shapes{{
    {128, 256, 64, 2, 4, 1, 4},
    {128, 128, 64, 2, 2, 1, 3},
    {128, 128, 64, 2, 2, 1, 4},
    {128, 128, 64, 2, 4, 1, 3},
    {128, 64, 64, 2, 2, 1, 3},
    {64, 128, 64, 2, 2, 1, 3},
    {64, 128, 64, 2, 2, 1, 4},
    {64, 64, 64, 2, 2, 1, 4},
    {64, 64, 128, 2, 2, 2, 5},
    {64, 32, 128, 2, 1, 4, 6},
    {32, 32, 128, 1, 1, 4, 8},
    {16, 32, 128, 1, 1, 4, 8},
}};
/// Where warps hide each other's waits, there are also these.
constexpr std::array<mma_tiling, 2> large_shapes{{
    {256, 256, 64, 2, 4},
    {256, 128, 64, 4, 2},
}};
constexpr std::array<mma_tiling, 5> plain_shapes{{
    {128, 128, 16, 4, 2, 1, 3},
    {128, 64, 16, 2, 2, 1, 3},
    {64, 64, 16, 2, 2, 1, 3},
    {32, 32, 32, 1, 1, 4, 4},
    {16, 32, 64, 1, 1, 4, 4},
}};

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
} // namespace rates

std::vector<load_plan> plan_loads(const chip& target, const gemm_problem& problem, const mma_tiling& tiling) {
    std::vector<load_plan> plans;
    for (const tile_source& each : problem.operands)
        plans.emplace_back(target, each, cell{&each == &problem.left() ? tiling.m : tiling.n, tiling.k},
                           loader_options{tiling.warps() * target.warp_size});
    return plans;
}

/// For each thread and stage.
int count_loads(const chip& target, const gemm_problem& problem, const mma_tiling& tiling) {
    int loads = 0;
    for (const load_plan& each : plan_loads(target, problem, tiling))
        loads += each.pieces;
    return loads;
}

/// What a thread holds of the next stage, and its addresses.
int staging_registers(const chip& target, const gemm_problem& problem, const mma_tiling& tiling) {
    int registers = 0;
    const std::vector<load_plan> plans = plan_loads(target, problem, tiling);
    for (std::size_t i = 0; i < plans.size(); ++i) {
        const int words = std::max(bytes_of(problem.type, plans[i].lanes) / 4, 1);
        const int for_address = problem.operands[i].direct_lanes > 0 ? 2 : 6;
        registers += plans[i].pieces * (for_address + (plans[i].means == load_means::registers ? words : 0));
    }
    return registers;
}

int shared_bytes_for(const chip& target, const gemm_problem& problem, const mma_tiling& tiling) {
    constexpr int alignment = 1024;
    const auto bytes = [&](int rows) { return rounded_up(bytes_of(problem.type, rows * tiling.k), alignment); };
    return std::max(tiling.stages * (bytes(tiling.m) + (problem.core_count() * bytes(tiling.n))),
                    epilogue_for(target, problem, tiling).shared_bytes()) +
           (target.tma ? alignment : 0);
}

/// A thread holds its accumulators, one or two sets of operands and its addresses.
int registers_for(const chip& target, const gemm_problem& problem, const mma_tiling& tiling) {
    const matrix_unit unit = unit_for(target, problem);
    const int rows = tiling.warp_size().row;
    const int columns = tiling.warp_size().column * problem.core_count();
    const int words = std::max(bytes_of(problem.type) / 4, 1);
    const int accumulators = rows * columns / target.warp_size * words;
    const int held = (rows / unit.m * unit.a.elements()) + (columns / unit.n * unit.b.elements());
    // Bytes that are loaded one by one take a register each until they are packed.
    const bool is_packed = problem.left().k_major && problem.right().k_major;
    const int operands = problem.instruction != nullptr ? held * std::max(bytes_of(problem.type), is_packed ? 1 : 2) / 2
                                                        : held * 2 * words;
    // With block scales it also holds one stage's sums, and the scales of its rows and columns.
    const int run = columns_per_scale(problem, tiling.n);
    const int for_scales = run == 0 ? 0 : accumulators + (accumulators / (run < unit.n ? 2 : 4));
    if (target.wanted_warps > 0)
        return (target.each.has_accumulator_file && problem.instruction != nullptr ? 0 : accumulators) + for_scales +
               (problem.instruction != nullptr ? operands / 2 : operands) + 24 +
               staging_registers(target, problem, tiling);
    // Without asynchronous copies, the next stage passes through registers too.
    const int staged = problem.instruction != nullptr ? 64 : 32;
    return accumulators + for_scales + operands + 48 + (target.async_copy ? 0 : staged);
}

int resident_blocks(const chip& target, const gemm_problem& problem, const mma_tiling& tiling) {
    return target.each.resident_blocks(tiling.warps(), registers_for(target, problem, tiling),
                                       shared_bytes_for(target, problem, tiling));
}

/// The next stage waits in registers, unless the chip loads it straight to shared memory.
int stages_without_async_copy(const chip& target, const gemm_problem& problem, const mma_tiling& tiling) {
    const auto can_wait = [&](const load_plan& it) { return it.can_wait_in_registers(); };
    return target.wanted_warps > 0 && std::ranges::all_of(plan_loads(target, problem, tiling), can_wait) ? 1 : 2;
}

/// Shrinks a shape until it suits the product and the chip, if it can.
std::optional<mma_tiling> fit(const chip& target, const gemm_problem& problem, mma_tiling tiling) {
    const matrix_unit unit = unit_for(target, problem);
    if (problem.core_count() > 1 && tiling.warp_size().column > 32)
        tiling.n /= problem.core_count();
    if (tiling.warp_size().row < unit.m || tiling.warp_size().column < unit.n)
        return std::nullopt;
    if (problem.instruction != nullptr)
        tiling.k = tiling.k * 2 / bytes_of(problem.type);
    if (columns_per_scale(problem, tiling.n) > 0)
        tiling.k = std::min(tiling.k, op::scaled_dot::depth_block);

    constexpr int most_loads = 24;
    const int most_registers =
        std::min(target.registers, target.each.registers * multiprocessor::simds / tiling.warps());
    const std::int64_t depth = problem.k.range().high;
    const int least_k = unit.k * tiling.warps_k;
    const auto is_too_large = [&](int stages) {
        mma_tiling tried = tiling;
        tried.stages = target.async_copy ? stages : stages_without_async_copy(target, problem, tiling);
        return shared_bytes_for(target, problem, tried) > target.shared_bytes ||
               registers_for(target, problem, tried) > most_registers;
    };
    while (tiling.k > least_k && (tiling.k / 2 >= depth || count_loads(target, problem, tiling) > most_loads ||
                                  is_too_large(std::min(tiling.stages, 3))))
        tiling.k /= 2;
    if (!target.async_copy)
        tiling.stages = stages_without_async_copy(target, problem, tiling);
    while (tiling.stages > 2 && (std::int64_t{tiling.stages - 2} * tiling.k >= depth || is_too_large(tiling.stages)))
        --tiling.stages;
    if (tiling.k < least_k || is_too_large(tiling.stages) || count_loads(target, problem, tiling) > 2 * most_loads)
        return std::nullopt;
    return tiling;
}

} // namespace

std::string mma_tiling::name() const {
    return to_text(m, "x", n, "x", k, "_warps", warps_m, "x", warps_n, "x", warps_k, "_stages", stages);
}

matrix_unit unit_for(const chip& target, const gemm_problem& problem) {
    if (problem.instruction != nullptr)
        return matrix_unit::of(*problem.instruction).along_rows().deepened(target);
    matrix_unit unit = matrix_unit::of_fmas(target, problem.type, problem.left().k_major, problem.right().k_major);
    unit.has_dots = unit.has_dots && size_of(problem.accumulator_type) == 4;
    return unit;
}

epilogue_plan epilogue_for(const chip& target, const gemm_problem& problem, const mma_tiling& tiling) {
    constexpr int widest_chunk = 64;
    constexpr int loaded_ahead = 64;
    return {.means = tiling.warps_k > 1 ? store_means::split_k : store_means::shared,
            .size = {tiling.m, tiling.n},
            .cores = problem.core_count(),
            .type = problem.accumulator_type,
            .warps = tiling.warps(),
            .chunk = {unit_for(target, problem).m,
                      std::min(tiling.warp_size().column, widest_chunk / problem.core_count())},
            .spare_registers = problem.work.streamed_bytes > 0 ? std::optional{loaded_ahead} : std::nullopt,
            .splits = tiling.warps_k};
}

std::vector<mma_tiling> mma_tilings(const chip& target, const gemm_problem& problem) {
    std::vector<mma_tiling> shapes(plain_shapes.begin(), plain_shapes.end());
    if (problem.instruction != nullptr) {
        shapes.assign(matrix_shapes.begin(), matrix_shapes.end());
        // With a short K it is the epilogue that counts, and only another block can hide that.
        if (target.wanted_warps > 0 && problem.k.range().high > 128)
            shapes.insert(shapes.begin(), large_shapes.begin(), large_shapes.end());
    }
    std::vector<mma_tiling> fitting;
    for (const mma_tiling& shape : shapes)
        if (const auto tiling = fit(target, problem, shape); tiling && std::ranges::count(fitting, *tiling) == 0)
            fitting.push_back(*tiling);
    if (fitting.empty())
        fail("no tile of ", problem.cores[0]->describe(), " fits the chip ", target.name);
    return fitting;
}

double expected_cycles(const chip& target, const gemm_problem& problem, const mma_tiling& tiling,
                       const symbol_values& sizes) {
    const auto tiles = [&](const expr& extent, int step) {
        return std::ceil(static_cast<double>(extent.evaluate(sizes)) / step);
    };
    const double blocks = tiles(product(problem.batch), 1) * tiles(problem.m, tiling.m) * tiles(problem.n, tiling.n);
    const double depth = tiles(problem.k, tiling.k) * tiling.k;
    const double size = bytes_of(problem.type);
    const double n = tiling.n * problem.core_count();
    const double outputs = tiling.m * n;

    const double arithmetic = outputs / unit_for(target, problem).rate;
    const double pieces = 1.0 * count_loads(target, problem, tiling) * tiling.warps() * target.warp_size / tiling.k;
    const double fetching = std::max((tiling.m + n) * size / target.each.cached_bytes, pieces / rates::narrow_loads);
    // RDNA3 reads each operand into both halves of a wave.
    const matrix_instruction* unit = problem.instruction;
    const int copies = unit != nullptr ? unit->a.elements() * target.warp_size / (unit->m * unit->k) : 1;
    const double sharing = (tiling.m * (tiling.warps_n * copies + 1) + n * (tiling.warps_m * copies + 1)) * size /
                           target.each.shared_bytes_per_cycle;
    // The three overlap, but not perfectly.
    const double step = 0.8 * std::max({arithmetic, fetching, sharing}) + 0.2 * (arithmetic + fetching + sharing);
    const double work = depth * step + outputs * (3 + tiling.warps_k) / 4 / rates::outputs;

    const double turns = std::ceil(blocks / target.nominal_multiprocessors);
    const double latency = problem.instruction != nullptr ? rates::matrix_latency : rates::plain_latency;
    if (target.wanted_warps > 0) {
        const int resident = resident_blocks(target, problem, tiling);
        const double warps = std::min<double>(resident, turns) * tiling.warps() / multiprocessor::simds;
        // Each warp that a SIMD lacks leaves a part of the waits in the open.
        const double exposed = std::max(1 - (warps / target.wanted_warps), 0.0);
        return turns * work * (1 + (exposed / 2)) + std::ceil(turns / std::max(resident, 1)) * latency;
    }
    const int by_registers = outputs * tiling.warps_k > 128 * 128 ? 1 : 4;
    const int resident = std::min(target.shared_bytes / shared_bytes_for(target, problem, tiling), by_registers);
    // Between equals: a single wave gains by a deep ring, and several by room for more blocks.
    const int preference = turns == 1 ? -tiling.stages : tiling.stages;
    return turns * work * (resident == 1 && tiling.warps() > 4 ? rates::alone : 1) +
           std::ceil(turns / resident) * latency + preference;
}

} // namespace ingot::gpu
