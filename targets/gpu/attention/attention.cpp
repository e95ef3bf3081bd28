// A block takes some rows of queries, and walks the keys that any of them sees. Keys and values pass through a ring of
// stages in shared memory; the scores stay in registers, with a running maximum and total for each row. A prompt's
// warps take different rows. With few rows, as in decoding, they take different keys, and meet in the epilogue.
#include "targets/gpu/attention/group_attention.hpp"
#include "targets/gpu/attention/query_rows.hpp"
#include "targets/gpu/attention/row_copy.hpp"
#include "targets/gpu/attention/warp_attention.hpp"
#include "targets/gpu/generators.hpp"
#include "targets/gpu/pipeline.hpp"
#include "targets/kernel/math.hpp"

#include <algorithm>
#include <cmath>

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;

class attention_generator {
public:
    attention_generator(const chip& target, fused::emitter& body, const attention_tiling& tile)
        : problem_(body.source()), tile_(tile), blocks_(count_blocks(problem_, tile.block_rows())),
          here_(target, body, tile.warps() * target.warp_size, blocks_),
          work_(find_work(here_, problem_, tile.block_rows(), here_.number)),
          memory_(body.code().shared(uint8_type, tile.shared_bytes).as(problem_.type)),
          warp_(here_, problem_.type, tile, memory_),
          rows_(here_, problem_, warp_.score_tile(), work_.entry, work_.first_row + warp_.first_row()),
          steps_(here_, problem_, tile.block_keys(), work_.part, [&] { return block_hull(); }) {}

    expr run() {
        // Queries that are computed, as by a rotation, keep their threads waiting, so the keys set out first.
        const bool are_copied =
            here_.body->find_direct_read(problem_.queries(), {index_symbols("#q", problem_.queries()->dims())})
                .has_value();
        if (are_copied)
            fetch_queries();
        pipeline stages{*here_.target,
                        here_.code(),
                        here_.indices(),
                        tile_.stages,
                        [&](copier& copies, const expr& step, const expr& stage) { fetch(copies, step, stage); },
                        are_copied ? std::function<void()>{} : [&] { fetch_queries(); }};
        warp_.hold_queries();

        values carried = rows_.start();
        const auto state_size = std::ssize(carried);
        for (const value& row : warp_.sum_tile().zero_rows())
            carried.push_back(row);
        carried = stages.run(steps_.count(), carried, [&](const expr& step, const expr& stage, const values& now) {
            const values scores =
                rows_.scores(warp_.products(stage), steps_.first_key(step) + warp_.first_key(), tile_.keys);
            query_rows::step next = rows_.advance({now.begin(), now.begin() + state_size}, scores);
            values sums(now.begin() + state_size, now.end());
            for (std::size_t r = 0; r < sums.size(); ++r)
                sums[r] = sums[r] * next.corrections[r];
            for (const value& row : add_values(stage, next.weights, sums))
                next.state.push_back(row);
            return next.state;
        });
        share_sums({carried.begin(), carried.begin() + state_size}, {carried.begin() + state_size, carried.end()});
        here_.barrier();
        write_outputs();
        return blocks_;
    }

private:
    /// The keys that any row of the block sees.
    key_span block_hull() const {
        key_span hull = rows_.hull();
        if (problem_.is_uniform(op::attention::begin) && problem_.is_uniform(op::attention::end))
            return hull;
        const lane_tile& tile = warp_.score_tile();
        hull = {tile.along_column(hull.begin, [](const value& a, const value& b) { return min(a, b); }),
                tile.along_column(hull.end, [](const value& a, const value& b) { return max(a, b); })};
        if (tile_.warps_down == 1)
            return hull;
        const kernel::buffer of_warps = memory_.as(int32_type);
        const int lanes = here_.target->warp_size;
        here_.when(equal(here_.thread % lanes, 0), [&] {
            of_warps.store(here_.indices().evaluate(here_.thread / lanes * 2), kernel::concat({hull.begin, hull.end}));
        });
        here_.barrier();
        for (int warp = 0; warp < tile_.warps(); ++warp)
            hull = {min(hull.begin, of_warps.load(2 * warp)), max(hull.end, of_warps.load(2 * warp + 1))};
        here_.barrier();
        return hull;
    }

    /// With narrow values the second product costs little beside the softmax, so another one adds what rounding the
    /// weights to 16 bits has lost.
    values add_values(const expr& stage, values weights, const values& before) const {
        constexpr int narrow = 16;
        values sums = warp_.add_values(stage, weights, before);
        if (problem_.width > narrow || problem_.type == float_type)
            return sums;
        for (value& row : weights)
            row = row - kernel::convert(kernel::convert(row, problem_.type), float_type);
        if (tile_.weight_pitch != 0)
            here_.barrier();
        return warp_.add_values(stage, weights, sums);
    }

    expr swizzled(const expr& offset) const {
        if (!tile_.is_swizzled)
            return offset;
        return here_.indices().bind(tile_.swizzle(here_.indices().evaluate(offset)), tile_.first_weight);
    }

    void fetch_queries() const {
        const auto locate = [&](const expr& row, const expr& column) {
            return fused::position{
                problem_.row_index(work_.entry, here_.clamp(work_.first_row + row, problem_.rows), column)};
        };
        const auto place = [&](const expr& row, const expr& column) {
            return swizzled(row * tile_.key_pitch + column);
        };
        row_copy{problem_.queries(), locate, place, tile_.block_rows(), tile_.depth, problem_.depth}.start_in_loop(
            here_, memory_, here_.thread, here_.threads);
    }

    /// Keys that no row sees are not read, so what a cache holds there does not matter.
    void fetch(copier& copies, const expr& step, const expr& stage) const {
        const expr first = steps_.first_key(step);
        const auto exists = steps_.seen_in(step, tile_.stages);
        const auto key = [&](const expr& row, const expr& column) {
            return fused::position{problem_.key_index(work_.entry, first + row, column), exists(row)};
        };
        const auto its_value = [&](const expr& row, const expr& column) {
            return fused::position{problem_.value_index(work_.entry, first + row, column), exists(row)};
        };
        const int keys = tile_.block_keys();
        const expr origin = tile_.first_stage + stage * tile_.stage_size;
        const auto key_place = [&](const expr& row, const expr& column) {
            return swizzled(origin + row * tile_.key_pitch + column);
        };
        const auto value_place = [&](const expr& row, const expr& column) {
            return swizzled(origin + keys * tile_.key_pitch + row * tile_.value_pitch + column);
        };
        row_copy{problem_.keys(), key, key_place, keys, tile_.depth, problem_.depth}.start(here_, copies, memory_);
        row_copy{problem_.values(), its_value, value_place, keys, tile_.width, problem_.width}.start(here_, copies,
                                                                                                     memory_);
    }

    expr sum_offset(const expr& warp_across, const expr& row) const {
        return (warp_across * tile_.block_rows() + row) * tile_.sum_pitch;
    }

    void share_sums(const values& state, const values& sums) const {
        const kernel::buffer to = memory_.as(float_type);
        const lane_tile& tile = warp_.sum_tile();
        for (std::size_t r = 0; r < sums.size(); ++r) {
            const expr row =
                sum_offset(warp_.first_key() / tile_.keys, warp_.first_row() + tile.first_row() + tile.rows()[r]);
            for (int first = 0; first < sums[r].lanes(); first += tile.run())
                to.store(here_.indices().evaluate(row + tile.first_column() + tile.columns()[first]),
                         slice(sums[r], first, tile.run()), {4 * tile.run()});
            const value of_row = kernel::concat({rows_.maximum(state, r), rows_.total(state, r)});
            here_.when(equal(tile.first_column(), 0),
                       [&] { to.store(here_.indices().evaluate(row + tile_.width), of_row, {8}); });
        }
    }

    void define_results(const fused::position& at, const expr& row, const expr& column, int lanes) const {
        const kernel::buffer from = memory_.as(float_type);
        values sums;
        values statistics;
        value top;
        for (int warp = 0; warp < tile_.warps_across; ++warp) {
            const expr first = sum_offset(warp, row);
            sums.push_back(from.load(here_.indices().evaluate(first + column), lanes, {4 * std::min(lanes, 4)}));
            statistics.push_back(from.load(here_.indices().evaluate(first + tile_.width), 2, {8}));
            top = warp == 0 ? extract(statistics[0], 0) : max(top, extract(statistics.back(), 0));
        }
        value sum = sums[0];
        value total = extract(statistics[0], 1);
        for (std::size_t warp = 0; warp < sums.size() && sums.size() > 1; ++warp) {
            const value share = kernel::exp(extract(statistics[warp], 0) - select(top == -HUGE_VAL, 0, top));
            sum = warp == 0 ? sum * share : fma(sums[warp], share, sum);
            total = warp == 0 ? total * share : fma(extract(statistics[warp], 1), share, total);
        }
        problem_.define_results(*here_.body, at, sum, top, total);
    }

    void write_outputs() const {
        const int lanes = lanes_dividing(problem_.width, problem_.parts == 1 && problem_.type != float_type ? 8 : 4);
        const int across = problem_.width / lanes;
        const expr rows = std::min<std::int64_t>(tile_.block_rows(), problem_.rows.range().high);
        here_.indices().loop(ceil_div(rows * across, here_.threads), [&](const expr& turn) {
            const expr number = turn * here_.threads + here_.thread;
            const expr row = number / across;
            const expr column = number % across * lanes;
            here_.when(both(less(row, rows), less(work_.first_row + row, problem_.rows)), [&] {
                fused::position at{problem_.row_index(work_.entry, here_.clamp(work_.first_row + row, problem_.rows),
                                                      column + fused::index_values::lane(lanes))};
                at.index.insert(at.index.begin(), work_.part);
                define_results(at, row, column, lanes);
                here_.body->store_positions(at);
                here_.when(equal(column, 0), [&] { here_.body->store_rows(at); });
            });
        });
    }

    fused::attention problem_;
    attention_tiling tile_;
    expr blocks_;
    block here_;
    attention_work work_;
    kernel::buffer memory_;
    warp_attention warp_;
    query_rows rows_;
    key_steps steps_;
};

constexpr int largest_head = 256;

} // namespace

bool has_attention_kernel(const chip& target, element_type type, std::int64_t depth, std::int64_t width) {
    return depth <= largest_head && width <= largest_head &&
           choose_attention_tiling(target, type, static_cast<int>(depth), static_cast<int>(width), 1, 1);
}

std::vector<fused::kernel_plan> plan_attention(const chip& target, const fused::fused_kernel& source) {
    const fused::attention problem{source};
    const expr matrices = product(problem.batch) * problem.parts;
    const int unit_rows = attention_unit{target, problem.type, true}.rows;
    std::vector<fused::kernel_plan> plans;
    const auto add = [&](const expr& guard, const std::function<expr(fused::emitter&)>& generate) {
        if (!refuted(guard) && (plans.empty() || !proved(plans.back().guard)))
            plans.push_back({guard, generate});
    };
    const auto add_for_rows = [&](const expr& guard, std::int64_t rows) {
        const std::optional<attention_tiling> tile =
            choose_attention_tiling(target, problem.type, problem.depth, problem.width,
                                    std::min(rows, problem.rows.range().high), typical_value(matrices));
        add(guard,
            [&target, tile](fused::emitter& body) { return attention_generator{target, body, tile.value()}.run(); });
    };
    if (const std::vector<fused::kernel_plan> groups = plan_group_attention(target, source); !groups.empty()) {
        for (const fused::kernel_plan& each : groups)
            add(both(each.guard, less(unit_rows, problem.rows)), each.generate);
        add_for_rows(1, unit_rows);
        return plans;
    }
    // A sequence that attends to itself has few keys whenever it has few queries.
    if (problem.rows.is_constant() || problem.rows != problem.key_count * problem.group)
        add_for_rows(less_equal(problem.rows, unit_rows), unit_rows);
    add_for_rows(1, problem.rows.is_constant() ? problem.rows.constant() : 4 * unit_rows);
    return plans;
}

} // namespace ingot::gpu
