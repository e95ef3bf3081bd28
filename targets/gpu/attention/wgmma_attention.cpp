// Prefill by warpgroups. A block stays, and takes tile after tile of rows. One warp of its first warpgroup fills a ring
// of keys and one of values by TMA; each other warpgroup takes 64 rows. Keys that lie in pages are gathered by
// all of the first warpgroup, with `cp.async`.
//
// The exponentials take about half as long as the products. So a warpgroup starts the next scores together with the
// last weights' product, and the warpgroups take turns at that: one's softmax falls into another's products.
#include "targets/gpu/arch/card.hpp"
#include "targets/gpu/arch/tma.hpp"
#include "targets/gpu/arch/wgmma.hpp"
#include "targets/gpu/attention/key_steps.hpp"
#include "targets/gpu/attention/promoted_sums.hpp"
#include "targets/gpu/attention/query_rows.hpp"
#include "targets/gpu/attention/softmax.hpp"
#include "targets/gpu/tile/mma.hpp"
#include "targets/gpu/tile/pipeline.hpp"

#include <algorithm>

namespace ingot::gpu {
namespace {

/// The K of one product.
int wgmma_depth(const attention_problem& problem) { return wgmma_k_bytes / bytes_of(problem.type); }

struct wgmma_attention_tiling {
    /// The warpgroups that take rows.
    int consumers = 2;
    int keys = 128;
    int stages = 2;
    /// With two, a tile's queries arrive during the tile before.
    int query_buffers = 2;
    /// Rounded up to whole panels.
    int depth = 0;
    int width = 0;
    int element_bytes = 2;
    /// It has `promoted_sums`.
    bool promotes = false;

    int rows() const { return consumers * wgmma_rows; }
    int query_bytes() const { return element_bytes * query_buffers * rows() * depth; }
    int ring_bytes(int size) const { return element_bytes * stages * keys * size; }
    int operand_bytes() const { return query_bytes() + ring_bytes(depth + width); }
    int shared_bytes() const { return operand_bytes() + (promotes ? bytes_of(float_type, rows() * width) : 0); }
};

bool gathers(const attention_problem& problem) {
    return problem.key_source.gathered_input && problem.value_source.gathered_input;
}

tile_grid grid_of(const attention_problem& problem, int rows) {
    tile_grid grid = problem.grid(rows);
    grid.resident = std::identity{};
    grid.snakes = true;
    return grid;
}

class wgmma_attention {
public:
    wgmma_attention(const chip& target, codegen::emitter& body, const wgmma_attention_tiling& tiling)
        : problem_(body.source()), tiling_(tiling), schedule_(target, grid_of(problem_, tiling.rows())),
          here_(target, body, (1 + tiling.consumers) * warpgroup_threads, schedule_.blocks()),
          memory_(body.code().shared(uint8_type, tiling.shared_bytes(), 1024)),
          queries_(here_, problem_.query_source, {wgmma_rows, tiling.depth}, {warpgroup_threads}),
          // A hidden key's score is replaced, whatever it is. Its value must not be a NaN.
          keys_(ring_of(problem_.key_source, tiling.depth, tiling.query_bytes(), false)),
          values_(ring_of(problem_.value_source, tiling.width, tiling.query_bytes() + tiling.ring_bytes(tiling.depth),
                          !problem_.is_quantized() && (!problem_.sees_all_keys() || problem_.has_unseen_keys()))) {}

    expr run() {
        const register_split registers = tiling_.consumers == 3 ? register_split{32, 160} : register_split{40, 232};
        specialize_warps(
            here_, takes_turns() ? registers : register_split{},
            [&] {
                keys_.initialize();
                values_.initialize();
            },
            gathers(problem_) ? warpgroup_threads : here_.target->warp_size, [&] { produce(); },
            [&](const expr& warp) {
                warp_ = warp;
                consume();
            });
        return schedule_.blocks();
    }

private:
    pipeline ring_of(const tile_source& source, int size, int offset, bool fills_holes) const {
        return {here_,
                {{here_,
                  source,
                  {size, tiling_.keys},
                  gathers(problem_) ? loader_options{warpgroup_threads} : loader_options{1, true}}},
                {.stages = tiling_.stages,
                 .consumer_warps = tiling_.consumers * warpgroup_warps,
                 .fills_holes = fills_holes && !gathers(problem_)},
                memory_.at(offset)};
    }

    bool takes_turns() const { return tiling_.consumers > 1; }
    expr warpgroup() const { return warp_ / warpgroup_warps; }
    attention_work work_of(const expr& turn) const {
        return problem_.work_at(here_, schedule_.place(here_, turn), tiling_.rows());
    }
    key_steps steps_of(const attention_work& work) const {
        return {here_, problem_, work, {tiling_.rows(), tiling_.keys}};
    }

    void produce() {
        loop(here_, schedule_.turns(here_), {keys_, values_}, [&](const expr& turn) {
            const attention_work work = work_of(turn);
            const key_steps steps = steps_of(work);
            keys_.aim(work.entry, {0});
            values_.aim(work.entry, {work.first_column});
            loop(here_, steps.count(), {keys_, values_}, [&](const expr& step) {
                const tile_step next = steps.to_load(step);
                keys_.fill(next);
                values_.fill(next);
            });
        });
        values_.finish_producing();
    }

    shared_tile queries_of(const expr& turn) const {
        const expr number = turn % tiling_.query_buffers * tiling_.consumers + warpgroup();
        return queries_.tile_at(memory_.at(here_.indices().evaluate(number * queries_.bytes())));
    }

    void fetch_queries(const expr& turn) {
        here_.when(less(turn, schedule_.turns(here_)), [&] {
            const attention_work work = work_of(turn);
            queries_.aim(work.entry, work.first_row + warpgroup() * wgmma_rows, here_.thread % warpgroup_threads);
            queries_.load_in_loop({0}, queries_of(turn));
        });
        here_.hardware().commit_copies(here_.code());
    }

    // The named barriers from 1 on are for the warpgroups' turns, and those after them for each one's own meetings.
    void sync_warpgroup() const {
        here_.target->wgmma->sync_named_barrier(here_.indices().word(1 + tiling_.consumers + warpgroup()),
                                                warpgroup_threads);
    }

    void await_turn() const {
        if (takes_turns())
            here_.target->wgmma->sync_named_barrier(here_.indices().word(1 + warpgroup()), 2 * warpgroup_threads);
    }

    void pass_turn() const {
        if (takes_turns())
            here_.target->wgmma->arrive_at_named_barrier(
                here_.indices().word(1 + (warpgroup() + 1) % tiling_.consumers), 2 * warpgroup_threads);
    }

    void await_queries(const expr& turn) {
        if (tiling_.query_buffers == 1) {
            sync_warpgroup();
            fetch_queries(turn);
        }
        here_.hardware().wait_copies(here_.code(), 0);
        here_.target->tma->fence_async_proxy(here_.code());
        sync_warpgroup();
        if (tiling_.query_buffers == 2)
            fetch_queries(turn + 1);
    }

    tile zeros(int columns) const { return wgmma_zeros(here_, {wgmma_rows, columns}, problem_.type); }

    /// There is at least one step.
    tile attend(const query_rows& rows, const key_steps& steps, const shared_tile& queries, online_softmax& softmax) {
        const auto start_scores = [&](const pipeline::stage& keys) {
            const cell size{tiling_.keys, rounded_up(problem_.depth, wgmma_depth(problem_))};
            return wgmma(here_, queries, keys[0].transposed().slice({}, size), zeros(tiling_.keys), false);
        };

        const key_stage first_place = steps.stage(0);
        const pipeline::stage first = keys_.acquire();
        const tile first_products = wgmma_wait(here_, 0, start_scores(first));
        keys_.release(first);
        tile weights = softmax.narrowed(softmax.update(rows.scores(first_products, first_place)));
        tile output = zeros(tiling_.width);
        promoted_sums earlier{here_, softmax, memory_.at(tiling_.promotes ? tiling_.operand_bytes() : 0),
                              tiling_.consumers * warpgroup_threads, warp_ * here_.target->warp_size + here_.lane()};

        loop(here_, steps.count() - 1, {keys_, values_, softmax, weights, output, earlier}, [&](const expr& step) {
            const key_stage place = steps.stage(step + 1);
            const pipeline::stage keys = keys_.acquire();
            // A gathered stage is acquired with a fence, which must not hold up the other warpgroup's turn.
            const std::optional early = gathers(problem_) ? std::optional{values_.acquire()} : std::nullopt;
            await_turn();
            const tile products = start_scores(keys);
            const pipeline::stage values = early ? *early : values_.acquire();
            output = wgmma(here_, weights, values[0], output);
            pass_turn();

            const tile finished = wgmma_wait(here_, 1, products);
            keys_.release(keys);
            const tile scores = rows.scores(finished, place);
            output = wgmma_wait(here_, 0, output);
            values_.release(values);
            if (tiling_.promotes)
                branch(here_.indices().test(equal((step + 1) % (promoted_sums::keys / tiling_.keys), 0)),
                       {output, earlier}, [&] { output = earlier.promote(output); });
            // For one step, a second form of the softmax costs more than it saves.
            if (proved(less_equal(steps.count(), 2)))
                softmax.advance(scores, weights, output);
            else
                softmax.speculate(scores, weights, output);
        });

        const pipeline::stage last = values_.acquire();
        output = wgmma_wait(here_, 0, wgmma(here_, weights, last[0], output));
        values_.release(last);
        return tiling_.promotes ? earlier.total(output) : output;
    }

    void consume() {
        keys_.seek(0);
        values_.seek(0);
        here_.when(equal(warpgroup(), tiling_.consumers - 1), [&] { pass_turn(); });
        if (tiling_.query_buffers == 2)
            fetch_queries(0);
        loop(here_, schedule_.turns(here_), {keys_, values_}, [&](const expr& turn) {
            const attention_work work = work_of(turn);
            const key_steps steps = steps_of(work);
            const coordinates corner = wgmma_corner(warp_) + coordinates{warpgroup() * wgmma_rows};
            const tile_layout scores = zeros(tiling_.keys).layout();
            const query_rows rows{here_, problem_, scores, work.entry, work.first_row + corner.row};
            await_queries(turn);

            online_softmax softmax{here_, problem_, scores, false, rows.scales()};
            tile output = zeros(tiling_.width);
            const auto all_steps = [&] { output = attend(rows, steps, queries_of(turn), softmax); };
            if (const expr has_steps = less(0, steps.count()); proved(has_steps))
                all_steps();
            else
                branch(here_.indices().test(has_steps), {keys_, values_, softmax, output}, all_steps);

            epilogue results{here_, {}, output.layout()};
            results.begin(problem_.window(here_, work), corner);
            results.finish(output, 0, softmax.definer());
        });
        here_.hardware().wait_copies(here_.code(), 0);
        here_.when(equal(warpgroup(), 0), [&] { await_turn(); });
    }

    attention_problem problem_;
    wgmma_attention_tiling tiling_;
    tile_schedule schedule_;
    block here_;
    kernel::buffer memory_;
    tile_loader queries_;
    pipeline keys_;
    pipeline values_;
    /// Among the consumers' warps.
    expr warp_;
};

int count_consumers(const chip& target, const attention_problem& problem) {
    const expr matrices = product(problem.batch) * problem.parts * problem.slices();
    if (!problem.rows.is_constant() || !matrices.is_constant())
        return proved(less_equal(problem.rows, wgmma_rows)) ? 1 : 2;
    const std::int64_t rows = problem.rows.constant();
    const auto tiles = [&](int consumers) {
        return matrices.constant() * rounded_up(rows, consumers * wgmma_rows) / (consumers * wgmma_rows);
    };
    if (rows <= wgmma_rows || tiles(1) <= target.nominal_multiprocessors)
        return 1;
    // Small heads leave the softmax the longest part, and have the registers for a third warpgroup to hide it.
    const auto rounds = [&](int consumers) { return rounded_up(tiles(consumers), target.nominal_multiprocessors); };
    const bool is_light = std::max(problem.depth, problem.width) <= 64 && problem.scale;
    // That leaves a producer too few registers to gather, and its rows straddle those of a list of blocks.
    return is_light && !gathers(problem) && !problem.has_block_list() && 27 * rounds(3) <= 20 * rounds(2) ? 3 : 2;
}

wgmma_attention_tiling choose_tiling(const chip& target, const attention_problem& problem, int consumers) {
    wgmma_attention_tiling tiling{.consumers = consumers,
                                  .depth = rounded_up(problem.depth, 32),
                                  .width = rounded_up(slice_width(problem.width), 32),
                                  .element_bytes = bytes_of(problem.type),
                                  .promotes =
                                      problem.is_quantized() && problem.key_count.range().high > promoted_sums::keys};
    tiling.keys = tiling.width > 128 || tiling.depth > 192 ? 64 : 128;
    const int room = target.shared_bytes - 1024;
    const auto is_too_large = [&] {
        wgmma_attention_tiling least = tiling;
        least.query_buffers = 1;
        return least.shared_bytes() > room;
    };
    if (is_too_large())
        tiling.keys /= 2;
    if (is_too_large())
        tiling.consumers = 1;
    // Equal stages waste the least of a short sequence.
    if (problem.key_count.is_constant() && problem.sees_all_keys())
        tiling.keys = rounded_up(ceil_div(problem.key_count, ceil_div(problem.key_count, tiling.keys)).constant(),
                                 wgmma_depth(problem));
    if (tiling.shared_bytes() > room)
        tiling.query_buffers = 1;
    wgmma_attention_tiling deeper = tiling;
    deeper.stages *= 2;
    return deeper.shared_bytes() <= room ? deeper : tiling;
}

} // namespace

std::vector<codegen::kernel_plan> plan_wgmma_attention(const chip& target, const attention_problem& problem,
                                                       const codegen::fused_kernel& source) {
    if (!target.wgmma || !target.tma || problem.type == float_type || problem.depth % 8 != 0 ||
        problem.width % 8 != 0 || !(gathers(problem) || (problem.key_source.tma && problem.value_source.tma)))
        return {};
    // A TMA descriptor cannot be empty, and its coordinates have 32 bits.
    expr guard = less(0, problem.key_count);
    for (const expr& size : source.buffer_sizes())
        guard = both(guard, gathers(problem) ? 1 : less(size, std::int64_t{1} << 33));
    const auto plan_for = [&](const expr& sizes, int consumers) {
        return codegen::kernel_plan{
            both(guard, sizes), [&target, tiling = choose_tiling(target, problem, consumers)](codegen::emitter& body) {
                return wgmma_attention{target, body, tiling}.run();
            }};
    };
    // A small call of symbolic sizes also wants as many blocks as it can have.
    const int consumers = count_consumers(target, problem);
    const expr is_small = at_most_per_multiprocessor(target, problem.grid(wgmma_rows).count(), 1);
    if (consumers == 1 || refuted(is_small))
        return {plan_for(1, consumers)};
    return {plan_for(is_small, 1), plan_for(1, consumers)};
}

} // namespace ingot::gpu
