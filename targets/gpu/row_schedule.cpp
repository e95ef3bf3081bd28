#include "targets/gpu/row_schedule.hpp"

#include "passes/exp_sum.hpp"
#include "targets/gpu/row_prefetch.hpp"

#include <algorithm>
#include <bit>

namespace ingot::gpu {
namespace {

constexpr int usual_steps = 4;

int power_of_two_from(std::int64_t x, int most) {
    return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(std::clamp<std::int64_t>(x, 1, most))));
}

std::int64_t pieces(std::int64_t length, std::int64_t piece) { return (length + piece - 1) / piece; }

/// True if one pass over a row does all that the kernel has to, so that nothing need stay in registers.
bool needs_one_pass(const fused::fused_kernel& source) {
    const std::vector<instruction_ref>& cores = source.domain().cores();
    return !writes_positions(source) &&
           (cores.size() == 1 || (cores.size() == 2 && find_exp_sum(cores[0]) == cores[1]));
}

/// True if the kernel reads a tensor that runs along the row and is the same for all rows, as a norm's weights are.
bool has_weights(const fused::fused_kernel& source, const row_vectors& vectors) {
    const expr row = expr::index("#row", vectors.layout.rows());
    const expr column = expr::index("#column", vectors.layout.columns());
    return std::ranges::any_of(reads_at_each_position(source), [&](instruction_ref ins) {
        const auto read = source.find_direct_read(ins, {vectors.layout.index(row, column)});
        return read && read->offset.depends_on(column) && !read->offset.depends_on(row);
    });
}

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

row_schedule across_rows(const chip& target, const row_vectors& vectors, std::int64_t columns) {
    const bool fills_chip = vectors.rows().range().low >= std::int64_t{1024} * target.multiprocessors;
    return with_steps({.parts = columns <= 16 || fills_chip ? 1 : power_of_two_from(columns / 8, 32)}, vectors,
                      columns);
}

row_schedule along_rows(const chip& target, const fused::fused_kernel& source, const row_vectors& vectors,
                        std::int64_t columns) {
    constexpr int usual_threads = 256;
    // A short row still gets enough neighbouring threads to read whole cache lines, and one for each ragged element.
    const std::int64_t least = vectors.ragged ? 2 * vectors.lanes : std::min<std::int64_t>(columns, 8);
    const std::int64_t threads = std::max(pieces(columns, usual_steps), least);
    row_schedule schedule{.parts = power_of_two_from(threads, usual_threads)};
    if (threads <= usual_threads)
        return with_steps(schedule, vectors, columns);

    schedule.blocks = power_of_two_from(pieces(threads, usual_threads), target.cluster_blocks);
    if (!needs_one_pass(source))
        schedule.parts = power_of_two_from(pieces(threads, schedule.blocks), 512);
    return with_steps(schedule, vectors, columns);
}

} // namespace

bool writes_positions(const fused::fused_kernel& source) {
    for (std::size_t i = 0; i < source.outputs().size(); ++i)
        if (!source.is_per_row(i))
            return true;
    return false;
}

row_vectors::row_vectors(const fused::fused_kernel& source) : layout(source) {
    constexpr int shortest_ragged = 64;
    const std::vector<expr>& dims = along() ? layout.column_dims() : layout.row_dims();
    if (dims.empty())
        return;
    const int preferred = preferred_lanes(source);
    lanes = lanes_dividing(dims.back(), preferred);
    ragged = along() && dims.size() == 1 && lanes < preferred && dims.back().range().high >= shortest_ragged;
    if (ragged)
        lanes = preferred;
}

std::vector<std::pair<expr, row_schedule>> choose_row_schedules(const chip& target, const fused::fused_kernel& source,
                                                                bool general) {
    const row_vectors vectors{source};
    const auto schedule_for = [&](std::int64_t columns) {
        return vectors.along() ? along_rows(target, source, vectors, columns) : across_rows(target, vectors, columns);
    };
    const interval range = vectors.columns().range();
    // A symbolic length gets a kernel for rows that one warp holds, one for those that a block holds, and a loop.
    std::vector<std::pair<expr, row_schedule>> schedules;
    for (const std::int64_t most : {128, 1024}) {
        if (range.low <= most && range.high > most && (most == 128 || (vectors.along() && !general)))
            schedules.emplace_back(less_equal(vectors.columns(), most), schedule_for(most));
    }
    row_schedule longest = schedule_for(std::min(range.high, expr::largest_size));
    if (!longest.resident && range.low < range.high)
        longest = {.parts = std::min(longest.parts, 256), .steps = usual_steps, .resident = false};
    // Weights that outgrow the first cache would be fetched again for each row, and double the traffic.
    if (longest.resident && longest.blocks > 1 && target.async_copy && has_weights(source, vectors)) {
        row_schedule in_turns = longest;
        in_turns.turns = 4;
        in_turns.stages = 2;
        const expr fills_chip =
            less_equal(4 * in_turns.turns * target.multiprocessors, vectors.rows() * longest.blocks);
        if (!refuted(fills_chip))
            schedules.emplace_back(fills_chip, in_turns);
        if (proved(fills_chip))
            return schedules;
    }
    schedules.emplace_back(1, longest);
    return schedules;
}

} // namespace ingot::gpu
