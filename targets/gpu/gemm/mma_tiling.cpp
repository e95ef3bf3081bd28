#include "targets/gpu/gemm/mma_tiling.hpp"

#include "src/ops/products/scaled_dot.hpp"
#include "targets/gpu/gemm/block_scales.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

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
constexpr std::array<mma_tiling, 6> large_shapes{{
    {256, 256, 64, 2, 4},
    {192, 256, 64, 2, 4},
    {256, 192, 64, 4, 2},
    {256, 128, 64, 4, 2},
    {192, 192, 64, 2, 4},
    {192, 128, 64, 2, 2},
}};
constexpr std::array<mma_tiling, 5> plain_shapes{{
    {128, 128, 16, 4, 2, 1, 3},
    {128, 64, 16, 2, 2, 1, 3},
    {64, 64, 16, 2, 2, 1, 3},
    {32, 32, 32, 1, 1, 4, 4},
    {16, 32, 64, 1, 1, 4, 4},
}};

/// What a thread holds of the next stage, and its addresses.
int staging_registers(const chip& target, const mma_problem& problem, const mma_tiling& tiling) {
    // Masks for the end of K take more, and so do stacks of both operands.
    const bool is_regular = problem.instruction != nullptr && problem.k % tiling.k == 0 && problem.left().k_major;
    int registers = 0;
    const std::vector<load_plan> plans = plan_loads(target, problem, tiling);
    for (std::size_t i = 0; i < plans.size(); ++i) {
        const int words = std::max(bytes_of(problem.type, plans[i].lanes) / 4, 1);
        // What TMA could load is a plain matrix, in which a piece keeps one offset.
        const tile_source& source = problem.operands[i];
        const int for_address = source.direct_lanes == 0 ? 6 : source.tma && is_regular ? 1 : 2;
        registers += plans[i].pieces * (for_address + (plans[i].means == load_means::registers ? words : 0));
    }
    return registers;
}

/// A thread holds its accumulators, one or two sets of operands and its addresses.
int registers_for(const chip& target, const mma_problem& problem, const mma_tiling& tiling) {
    const matrix_unit unit = unit_for(target, problem, tiling);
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
    // Accumulators in a file of their own pass through ordinary registers at the end.
    if (target.wanted_warps > 0)
        return (target.each.has_accumulator_file && problem.instruction != nullptr ? accumulators / 4 : accumulators) +
               for_scales +
               (problem.instruction != nullptr ? operands / 2 * std::max(tiling.ping_pong_steps, 1) : operands) + 24 +
               staging_registers(target, problem, tiling);
    // Without asynchronous copies, the next stage passes through registers too.
    const int staged = problem.instruction != nullptr ? 64 : 32;
    return accumulators + for_scales + operands + (problem.splits_floats ? held : 0) + 48 +
           (target.async_copy ? 0 : staged);
}

/// The next stage waits in registers, unless the chip loads it straight to shared memory.
int stages_without_async_copy(const chip& target, const mma_problem& problem, const mma_tiling& tiling) {
    const auto can_wait = [&](const load_plan& it) { return it.can_wait_in_registers(); };
    return target.wanted_warps > 0 && std::ranges::all_of(plan_loads(target, problem, tiling), can_wait) ? 1 : 2;
}

/// The deepest ring that leaves each SIMD its warps, if a wait can count its loads to LDS and so leave some in flight.
mma_tiling with_deep_ring(const chip& target, const mma_problem& problem, mma_tiling tiling) {
    constexpr int most_stages = 4;
    const auto is_counted = [](const load_plan& it) { return it.counted_loads > 0; };
    if (!target.bare_barriers || !std::ranges::all_of(plan_loads(target, problem, tiling), is_counted))
        return tiling;
    for (mma_tiling deeper = tiling; ++deeper.stages <= most_stages; tiling = deeper)
        if (std::int64_t{tiling.stages} * tiling.k >= problem.k.range().high ||
            tiling.stages * count_loads(target, problem, tiling) > primitives::most_pending_loads ||
            resident_blocks(target, problem, deeper) * tiling.warps() < target.wanted_warps * multiprocessor::simds ||
            shared_bytes_for(target, problem, deeper) > target.shared_bytes)
            break;
    return tiling;
}

/// For a block of two waves a SIMD that is alone on its multiprocessor. Several blocks are out of step anyway.
mma_tiling with_ping_pong(const chip& target, const mma_problem& problem, const mma_tiling& tiling) {
    const matrix_unit unit = unit_for(target, problem, tiling);
    // Elements that are computed as they are loaded would keep the other wave waiting for memory too.
    const auto loads_ahead = [](const tile_source& it) { return it.direct_lanes > 0 || it.codes; };
    if (!target.bare_barriers || unit.instruction == nullptr || tiling.warps() != 2 * multiprocessor::simds ||
        tiling.warps_k > 1 || tiling.warp_size().row % (2 * unit.m) != 0 || columns_per_scale(problem, tiling.n) > 0 ||
        !std::ranges::all_of(problem.operands, loads_ahead) || resident_blocks(target, problem, tiling) > 1)
        return tiling;
    // With two stages, the loads of a step's first turn are waited for in its last.
    mma_tiling in_turns = tiling;
    in_turns.ping_pong_steps = std::max(tiling.k / unit.k / (tiling.stages == 2 ? 2 : 1), 1);
    while (in_turns.ping_pong_steps > 1 && registers_for(target, problem, in_turns) > target.registers)
        in_turns.ping_pong_steps /= 2;
    return in_turns;
}

/// The bytes that a lane reads from shared memory at once, where a warp takes a fragment of this operand.
int read_bytes(const chip& target, const mma_problem& problem, const mma_tiling& tiling, std::size_t operand) {
    const matrix_unit unit = unit_for(target, problem, tiling);
    const bool is_transposed =
        !problem.operands[operand].k_major && plan_loads(target, problem, tiling)[operand].stack == 1;
    return access_of(target, operand == 0 ? unit.a : unit.b, problem.type, is_transposed).bytes;
}

/// Shrinks a shape until it suits the product and the chip, if it can.
std::optional<mma_tiling> fit(const chip& target, const mma_problem& problem, mma_tiling tiling) {
    const matrix_unit unit = unit_for(target, problem, tiling);
    if (problem.core_count() > 1 && tiling.warp_size().column > 32)
        tiling.n /= problem.core_count();
    if (tiling.warp_size().row % unit.m != 0 || tiling.warp_size().column % unit.n != 0)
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
    // Threads cannot share out an odd number of pieces in stacks, and such an operand would be read element by element.
    for (const auto& [operand, rows] : {std::pair{0, tiling.m}, {1, tiling.n}})
        if (!std::has_single_bit(static_cast<unsigned>(rows)) && read_bytes(target, problem, tiling, operand) < 4)
            return std::nullopt;
    return tiling;
}

} // namespace

std::string mma_tiling::name() const {
    return to_text(m, "x", n, "x", k, "_warps", warps_m, "x", warps_n, "x", warps_k, "_stages", stages,
                   instruction_rows > 0 ? to_text("_mfma", instruction_rows) : "",
                   ping_pong_steps > 0 ? "_pingpong" : "");
}

matrix_unit unit_for(const chip& target, const mma_problem& problem, const mma_tiling& tiling) {
    const matrix_instruction* instruction = problem.instruction;
    for (const matrix_instruction& each : target.matrix_instructions)
        if (each.operand == problem.type && each.m == tiling.instruction_rows)
            instruction = &each;
    if (instruction != nullptr)
        return matrix_unit::of(*instruction).along_rows().deepened(target);
    matrix_unit unit = matrix_unit::of_fmas(target, problem.type, problem.left().k_major, problem.right().k_major);
    unit.has_dots = unit.has_dots && size_of(problem.accumulator_type) == 4;
    return unit;
}

epilogue_plan epilogue_for(const chip& target, const mma_problem& problem, const mma_tiling& tiling) {
    constexpr int widest_chunk = 64;
    constexpr int loaded_ahead = 64;
    const matrix_unit unit = unit_for(target, problem, tiling);
    // A larger instruction's chunks are no larger than they must be.
    const int most_columns = tiling.instruction_rows > 0 ? unit.n : widest_chunk / problem.core_count();
    return {.means = tiling.warps_k > 1 ? store_means::split_k : store_means::shared,
            .size = {tiling.m, tiling.n},
            .cores = problem.core_count(),
            .type = problem.accumulator_type,
            .warps = tiling.warps(),
            .chunk = {unit.m, std::gcd(tiling.warp_size().column, most_columns)},
            .spare_registers = problem.work.streamed_bytes > 0 ? std::optional{loaded_ahead} : std::nullopt,
            .splits = tiling.warps_k};
}

std::vector<load_plan> plan_loads(const chip& target, const mma_problem& problem, const mma_tiling& tiling) {
    std::vector<load_plan> plans;
    for (const tile_source& each : problem.operands)
        plans.emplace_back(target, each, cell{&each == &problem.left() ? tiling.m : tiling.n, tiling.k},
                           loader_options{.threads = tiling.warps() * target.warp_size,
                                          .wants_k_major = problem.instruction != nullptr});
    return plans;
}

int count_loads(const chip& target, const mma_problem& problem, const mma_tiling& tiling) {
    int loads = 0;
    for (const load_plan& each : plan_loads(target, problem, tiling))
        loads += each.pieces;
    return loads;
}

int shared_bytes_for(const chip& target, const mma_problem& problem, const mma_tiling& tiling) {
    constexpr int alignment = 1024;
    const auto bytes = [&](int rows) { return rounded_up(bytes_of(problem.type, rows * tiling.k), alignment); };
    return std::max(tiling.stages * (bytes(tiling.m) + (problem.core_count() * bytes(tiling.n))),
                    epilogue_for(target, problem, tiling).shared_bytes()) +
           (target.tma ? alignment : 0);
}

int resident_blocks(const chip& target, const mma_problem& problem, const mma_tiling& tiling) {
    return target.each.resident_blocks(tiling.warps(), registers_for(target, problem, tiling),
                                       shared_bytes_for(target, problem, tiling));
}

int count_reads(const chip& target, const mma_problem& problem, const mma_tiling& tiling) {
    const matrix_unit unit = unit_for(target, problem, tiling);
    const auto [rows, columns] = tiling.warp_size();
    return (bytes_of(problem.type, rows / unit.m * unit.a.elements()) / read_bytes(target, problem, tiling, 0)) +
           (bytes_of(problem.type, columns / unit.n * unit.b.elements()) / read_bytes(target, problem, tiling, 1) *
            problem.core_count());
}

std::vector<mma_tiling> mma_tilings(const chip& target, const mma_problem& problem) {
    std::vector<mma_tiling> shapes(plain_shapes.begin(), plain_shapes.end());
    if (problem.instruction != nullptr) {
        shapes.assign(matrix_shapes.begin(), matrix_shapes.end());
        // With a short K it is the epilogue that counts, and only another block can hide that.
        if (target.wanted_warps > 0 && problem.k.range().high > 128)
            shapes.insert(shapes.begin(), large_shapes.begin(), large_shapes.end());
    }
    // The larger instructions come last, so that they lose between equals: they take more power for the same work.
    const std::vector<mma_tiling> usual = shapes;
    for (const matrix_instruction& each : target.matrix_instructions) {
        if (problem.instruction == nullptr || each.operand != problem.type || each.m <= problem.instruction->m)
            continue;
        for (mma_tiling shape : usual) {
            shape.instruction_rows = each.m;
            if (columns_per_scale(problem, shape.n) == 0)
                shapes.push_back(shape);
        }
    }
    std::vector<mma_tiling> fitting;
    for (const mma_tiling& shape : shapes)
        if (const std::optional<mma_tiling> fitted = fit(target, problem, shape))
            for (const mma_tiling& ring : {*fitted, with_deep_ring(target, problem, *fitted)})
                if (const mma_tiling tiling = with_ping_pong(target, problem, ring);
                    std::ranges::count(fitting, tiling) == 0)
                    fitting.push_back(tiling);
    if (fitting.empty())
        fail("no tile of ", problem.cores[0]->describe(), " fits the chip ", target.name);
    return fitting;
}

} // namespace ingot::gpu
