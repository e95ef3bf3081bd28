#include "targets/gpu/reduce/row_schedule.hpp"

#include "passes/analysis/paired_reductions.hpp"
#include "targets/gpu/arch/card.hpp"
#include "targets/gpu/block.hpp"

#include <algorithm>
#include <bit>

namespace ingot::gpu {
namespace {

constexpr int usual_steps = 4;

int power_of_two_from(std::int64_t x, int most) {
    return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(std::clamp<std::int64_t>(x, 1, most))));
}

std::int64_t pieces(std::int64_t length, std::int64_t piece) { return (length + piece - 1) / piece; }

/// Holds the row in registers if it fits, else walks it in a loop.
row_schedule with_steps(row_schedule schedule, const row_vectors& vectors, std::int64_t columns) {
    constexpr int most_steps = 12;
    constexpr int most_elements = 72;
    const std::int64_t steps =
        std::max<std::int64_t>(pieces(columns, std::int64_t{schedule.parts} * schedule.blocks), 1);
    schedule.resident = steps <= most_steps && steps * vectors.lanes <= most_elements;
    schedule.steps = schedule.resident ? static_cast<int>(steps) : usual_steps;
    return schedule;
}

row_schedule row_for_each_thread(const chip& target, const row_vectors& vectors, std::int64_t columns) {
    constexpr int tiny_row = 8;
    row_schedule schedule = with_steps({.parts = 1}, vectors, columns);
    if (columns * vectors.lanes <= tiny_row &&
        vectors.rows().range().high >= std::int64_t{4096} * target.nominal_multiprocessors)
        schedule.repeats = 4;
    return schedule;
}

row_schedule across_rows(const chip& target, const row_vectors& vectors, std::int64_t columns) {
    const std::int64_t enough = std::int64_t{1024} * target.nominal_multiprocessors;
    const interval rows = vectors.rows().range();
    if (columns <= 16 || rows.low >= enough)
        return row_for_each_thread(target, vectors, columns);
    // More threads for a row leave a block fewer neighbouring rows, which have to fill whole sectors of memory.
    const int most = rows.high <= 64 ? 256 : std::max(power_of_two_from(enough / 2 / rows.high, 128), 32);
    return with_steps({.parts = power_of_two_from(columns / 8, most)}, vectors, columns);
}

row_schedule along_rows(const chip& target, const codegen::fused_kernel& source, const row_vectors& vectors,
                        std::int64_t columns) {
    constexpr int usual_threads = 256;
    constexpr int cluster_threads = 128;
    const bool one_pass = needs_one_pass(source);
    if (columns * vectors.lanes <= 8 && !vectors.ragged && vectors.in_group == 1)
        return row_for_each_thread(target, vectors, columns);
    if (columns <= std::int64_t{usual_threads} * usual_steps) {
        const int steps = vectors.columns().is_constant() && columns <= 256 && !one_pass ? 2 : usual_steps;
        // A short row still gets enough neighbouring threads to read whole cache lines, and one for each ragged
        // element.
        const std::int64_t least = vectors.ragged
                                       ? std::int64_t{2} * vectors.lanes
                                       : std::max<std::int64_t>(std::min<std::int64_t>(columns, 8), vectors.in_group);
        return with_steps({.parts = power_of_two_from(std::max(pieces(columns, steps), least), usual_threads)}, vectors,
                          columns);
    }

    // Small blocks wait least for each other, so a cluster grows in blocks before its blocks grow.
    const bool few_rows = vectors.rows().range().high < target.nominal_multiprocessors;
    if (one_pass && !few_rows) {
        const int blocks = power_of_two_from(pieces(columns, std::int64_t{12} * usual_steps * cluster_threads),
                                             std::min(target.cluster_blocks, 4));
        return {.parts = cluster_threads, .blocks = blocks, .steps = usual_steps, .resident = false};
    }
    const std::int64_t threads = pieces(columns, few_rows ? usual_steps : 2 * usual_steps);
    // Eight full blocks of the largest size find room on the chip more easily than sixteen of half that.
    const bool fills_eight = !few_rows && pieces(threads, 512) == 8;
    const int most_blocks = fills_eight ? 8 : 16;
    const int blocks =
        power_of_two_from(pieces(threads, cluster_threads), std::min(most_blocks, target.cluster_blocks));
    return with_steps(
        {.parts = power_of_two_from(pieces(threads, blocks), 512), .blocks = blocks, .aligned_vectors = 2}, vectors,
        columns);
}

row_schedule schedule_for(const chip& target, const codegen::fused_kernel& source, const row_vectors& vectors,
                          std::int64_t columns) {
    return vectors.along() ? along_rows(target, source, vectors, columns) : across_rows(target, vectors, columns);
}

using guarded_schedules = std::vector<std::pair<expr, row_schedule>>;

/// The last one is for all sizes.
guarded_schedules for_longest_rows(const chip& target, const codegen::fused_kernel& source,
                                   const row_vectors& vectors) {
    const interval range = vectors.columns().range();
    guarded_schedules schedules;
    row_schedule longest = schedule_for(target, source, vectors, std::min(range.high, expr::largest_size));
    if (!longest.resident && range.low < range.high)
        longest = {.parts = std::min(longest.parts, 256), .steps = usual_steps, .resident = false};
    // A cluster is slow to start, and a norm's weights would be fetched again for each row.
    if (longest.resident && longest.blocks > 1 && target.async_copy) {
        row_schedule in_turns = longest;
        const bool has_weights = source.body().get_parameters().size() > 1;
        const bool has_spare_room = longest.steps < (has_weights ? 6 : 8);
        in_turns.turns = 4;
        if (longest.blocks >= 8 && (has_weights || has_spare_room))
            in_turns.turns = has_weights ? 16 : 8;
        in_turns.stages = longest.blocks >= 8 && has_spare_room ? 2 : 1;
        const expr fills_card = at_least_per_multiprocessor(target, vectors.rows() * longest.blocks, 16);
        if (!refuted(fills_card))
            schedules.emplace_back(fills_card, in_turns);
        if (proved(fills_card))
            return schedules;
    }
    schedules.emplace_back(1, longest);
    return schedules;
}

} // namespace

bool writes_positions(const codegen::fused_kernel& source) {
    for (std::size_t i = 0; i < source.outputs().size(); ++i)
        if (!source.is_per_row(i))
            return true;
    return false;
}

bool needs_one_pass(const codegen::fused_kernel& source) {
    const std::vector<instruction_ref>& cores = source.domain().cores();
    const bool is_pair =
        cores.size() == 2 && (find_exp_sum(cores[0]) == cores[1] || find_squared_deviations(cores[0]) == cores[1]);
    return !writes_positions(source) &&
           (cores.size() == 1 || is_pair || (cores.size() == 3 && find_exp_rest(cores[0]) != nullptr));
}

row_vectors::row_vectors(const codegen::fused_kernel& source) : layout(source) {
    constexpr int shortest_ragged = 64;
    const std::vector<expr>& dims = along() ? layout.column_dims() : layout.row_dims();
    // The few rows of a small tensor are better spread over more threads.
    const bool is_small = !along() && layout.rows().range().high <= 256 && layout.columns().range().low >= 64 &&
                          product(source.domain().dims()).range().high <= (1 << 19);
    if (dims.empty() || is_small)
        return;
    constexpr int narrowest_warp = 32;
    int longest_group = 1;
    for (instruction_ref group : source.domain().groups())
        longest_group = std::max(longest_group, source.domain().group_length(group));
    // With 16 lanes for codes, a warp's loads of a norm's float32 weights would each touch 16 lines of the cache.
    const bool has_float_weights = std::ranges::any_of(source.body().get_parameters(), [&](instruction_ref input) {
        return input->type() == float_type && input->get_shape().element_count() == dims.back();
    });
    const int most = std::min(preferred_lanes(source), along() && has_float_weights ? 8 : widest_access);
    const int preferred = std::max(most, longest_group / narrowest_warp);
    lanes = lanes_dividing(dims.back(), preferred);
    in_group = std::max(longest_group / lanes, 1);
    ragged = along() && dims.size() == 1 && lanes < preferred && dims.back().range().high >= shortest_ragged;
    if (ragged)
        lanes = preferred;
}

std::vector<std::pair<expr, row_schedule>> choose_row_schedules(const chip& target, const codegen::fused_kernel& source,
                                                                bool general) {
    const row_vectors vectors{source};
    const interval range = vectors.columns().range();
    // A symbolic length gets a kernel for rows that one warp holds, one for those that a block holds, and a loop.
    guarded_schedules schedules;
    for (const std::int64_t most : {128, 1024}) {
        if (range.low <= most && range.high > most && (most == 128 || (vectors.along() && !general)))
            schedules.emplace_back(less_equal(vectors.columns(), most), schedule_for(target, source, vectors, most));
    }
    for (const auto& [guard, schedule] : for_longest_rows(target, source, vectors))
        schedules.emplace_back(both(guard, less_equal(schedule.blocks, runtime::cluster_blocks_symbol())), schedule);
    if (!proved(schedules.back().first)) {
        chip portable = target;
        portable.cluster_blocks = runtime::portable_cluster_blocks;
        std::ranges::copy(for_longest_rows(portable, source, vectors), std::back_inserter(schedules));
    }
    return schedules;
}

} // namespace ingot::gpu
