// The GEMM of warpgroups. The first of a block is the producer, which fills the ring; the others are consumers, which
// multiply. Blocks stay, and take tile after tile, so the producer is already at the next one during an epilogue.
#include "targets/gpu/gemm/block_scales.hpp"
#include "targets/gpu/gemm/split_float.hpp"
#include "targets/gpu/gemm/wgmma_tiling.hpp"
#include "targets/gpu/tile/consumer_sides.hpp"
#include "targets/gpu/tile/mma.hpp"
#include "targets/gpu/tile/pipeline.hpp"
#include "targets/kernel/overlap.hpp"

namespace ingot::gpu {
namespace {

constexpr int band_rows = 2048;

tile_grid grid_of(const wgmma_problem& problem, const wgmma_tiling& tiling) {
    tile_grid grid = problem.grid({tiling.m * tiling.cluster_m, problem.columns(tiling) * tiling.cluster_n}, band_rows);
    grid.team = tiling.cluster();
    if (tiling.splits == 1)
        grid.resident = [=](const expr& multiprocessors) { return max(multiprocessors / tiling.cluster(), 1); };
    return grid;
}

class wgmma_gemm {
public:
    wgmma_gemm(const chip& target, codegen::emitter& body, const wgmma_tiling& tiling)
        : problem_(target, body.source()), tiling_(tiling), schedule_(target, grid_of(problem_, tiling)),
          here_(target, body, (1 + tiling.consumers()) * warpgroup_threads, schedule_.blocks()),
          memory_(body.code().shared(uint8_type, ring_bytes() + problem_.epilogue_for(tiling).shared_bytes(), 1024)),
          ring_(here_, loaders(),
                {tiling.stages, tiling.warpgroups * warpgroup_warps, tiling.cluster_m * tiling.cluster_n}, memory_),
          nothing_(wgmma_zeros(here_, {tiling.m / tiling.warpgroups, tiling.n}, problem_.type)),
          results_(here_, problem_.epilogue_for(tiling), nothing_.layout(), memory_.at(ring_bytes())),
          sides_(here_, tiling.ping_pong, tiling.warpgroups * warpgroup_warps),
          split_(schedule_.rank(here_) % tiling.splits) {
        body.code().set_cluster(tiling.cluster());
        const expr all = ceil_div(problem_.k, problem_.stage_depth());
        const expr each = ceil_div(all, tiling.splits);
        first_step_ = split_ * each;
        steps_ = all % tiling.splits == 0 ? each : max(min(all - first_step_, each), 0);
    }

    expr run() {
        const auto initialize = [&] {
            ring_.initialize();
            results_.initialize();
            sides_.initialize();
        };
        specialize_warps(
            here_, problem_.registers(tiling_), initialize, ring_.producer_threads(), [&] { produce(); },
            [&](const expr& warp) { consume(warp); });
        return schedule_.blocks();
    }

private:
    int stages_bytes() const { return tiling_.stages * (tiling_.m + tiling_.n) * stage_k_bytes; }
    int ring_bytes() const {
        return stages_bytes() + (problem_.splits_floats ? split_float::shared_bytes(tiling_) : 0);
    }

    std::vector<tile_loader> loaders() const {
        std::vector<tile_loader> all;
        for (std::size_t i = 0; i < problem_.operands.size(); ++i)
            all.emplace_back(here_, problem_.operands[i], cell{problem_.rows(i, tiling_), problem_.stage_depth()},
                             loader_options{warpgroup_threads, true, tiling_.multicast(i), true});
        return all;
    }

    output_window window_of(const expr& turn) const {
        const tile_place place = schedule_.place(here_, turn);
        const expr rank = schedule_.rank(here_);
        const auto first = [&](const expr& number, int blocks, const expr& own, const expr& extent, int size) {
            return here_.indices().bind(number * blocks + own % blocks, ceil_div(extent, size * blocks) * blocks) *
                   size;
        };
        return problem_.window(place.batch, {first(place.row, tiling_.cluster_m, rank, problem_.m, tiling_.m),
                                             first(place.column, tiling_.cluster_n, rank / tiling_.cluster_m,
                                                   problem_.n, problem_.columns(tiling_))});
    }

    void produce() {
        const auto aim = [&](const expr& turn) {
            const output_window window = window_of(turn);
            ring_.aim(window.batch, problem_.first_rows(window));
        };
        aim(0);
        ring_.fill_weights(first_step_, steps_);
        kernel::await_earlier_kernel(here_.code());
        loop(here_, schedule_.turns(here_), {ring_}, [&](const expr& turn) {
            aim(turn);
            ring_.produce(first_step_, steps_, turn);
        });
        ring_.finish_producing();
    }

    /// A dual GEMM's right operands follow each other in a stage, and are multiplied as one.
    tile multiply(const expr& first_row, const std::function<void()>& pass_turn) {
        tile accumulators = nothing_;
        // A K of few channels leaves zeros in a stage.
        const int depth = rounded_up(std::min<std::int64_t>(problem_.k.range().high, problem_.stage_depth()),
                                     wgmma_k_bytes / bytes_of(problem_.type));
        ring_.for_each_stage(steps_, {accumulators}, [&](const pipeline::stage& now) {
            accumulators =
                wgmma(here_, now[0].slice({first_row}, {}), now[1].slice({}, {tiling_.n, depth}), accumulators);
            // One stage's products stay in flight while the next one's begin.
            here_.target->wgmma->wait(here_.code(), 1, {});
            ring_.release_before(now, less(0, now.step));
        });
        pass_turn();
        accumulators = wgmma_wait(here_, 0, accumulators);
        ring_.release_last();
        return accumulators;
    }

    /// The same for TF32, if the left operand has yet to be rounded.
    tile round_and_multiply(const coordinates& corner, const std::function<void()>& pass_turn) {
        const matrix_unit unit = matrix_unit::of(*problem_.instruction);
        const cell size{unit.m, problem_.stage_depth()};
        std::vector<tile> sums(tiling_.units(), nothing_.slice({}, {1, nothing_.layout().count().column}));
        ring_.for_each_stage(steps_, {sums}, [&](const pipeline::stage& now) {
            std::vector<tile> left;
            for (int i = 0; i < tiling_.units(); ++i) {
                const tile rows =
                    load(here_, now[0].slice({corner.row + i * wgmma_rows}, size), unit.left(size.row, size.column));
                left.push_back(wgmma_fence(here_, ready_for_tf32(rows).in_parts_of(1)));
            }
            for (int i = 0; i < tiling_.units(); ++i)
                sums[i] = wgmma(here_, left[i], now[1], sums[i]);
            for (tile& each : sums)
                each = wgmma_wait(here_, 0, each);
            ring_.release(now);
        });
        pass_turn();
        return tile::stacked(sums);
    }

    /// The same for FP8: each 64 rows of a stage are summed on their own, and added in float32 with their block scales.
    tile multiply_and_promote(const output_window& window, const coordinates& corner, const expr& first_row,
                              const std::function<void()>& pass_turn) {
        const cell one_unit{1, nothing_.layout().count().column};
        tile sums = nothing_.slice({}, one_unit);
        std::vector<tile> totals(tiling_.units(), sums);
        std::optional<block_scales> scales;
        if (const int columns = problem_.columns(tiling_); columns_per_scale(problem_, columns) != 0)
            scales.emplace(here_, problem_.cores, nothing_.layout(), window, columns,
                           corner + nothing_.layout().corner(here_));
        const auto load_scales = [&](const expr& step) {
            return scales ? scales->load((first_step_ + step) * problem_.stage_depth()) : kernel::values{};
        };

        kernel::values loaded = load_scales(0);
        ring_.for_each_stage(steps_, {totals, sums, loaded}, [&](const pipeline::stage& now) {
            const tile factors = scales ? scales->factors(std::exchange(loaded, load_scales(now.step + 1))) : nothing_;
            for (int unit = 0; unit < tiling_.units(); ++unit) {
                sums = wgmma_wait(here_, 0,
                                  wgmma(here_, now[0].slice({first_row + unit * wgmma_rows}, {}), now[1], sums, false));
                if (unit + 1 == tiling_.units())
                    ring_.release(now);
                totals[unit] = scales ? fma(sums, factors.slice({unit}, one_unit), totals[unit]) : totals[unit] + sums;
                // Otherwise LLVM moves the additions behind the next products, and copies their sums while in flight.
                if (unit + 1 < tiling_.units())
                    totals[unit] = wgmma_fence(here_, totals[unit]);
            }
        });
        pass_turn();
        return tile::stacked(totals);
    }

    tile multiply_split_floats(const output_window& window, const coordinates& corner, const expr& warp) {
        const split_float parts{here_, problem_, tiling_, memory_.at(stages_bytes()), warp, corner};
        tile sums = nothing_;
        tile totals = nothing_;
        ring_.for_each_stage(steps_, {totals, sums}, [&](const pipeline::stage& now) {
            sums = parts.multiply(now, sums);
            ring_.release(now);
            totals = totals + sums;
        });
        const int depth = problem_.stage_depth();
        return finish_split_sums(here_, problem_, totals, window, corner, {first_step_ * depth, steps_, depth, depth});
    }

    /// A product of bytes is often over too soon to hide the way of its residual from memory.
    void prefetch(const expr& turn, const expr& warp) const {
        if (size_of(problem_.type) != 1 || problem_.work.streamed_bytes == 0 || !schedule_.is_persistent())
            return;
        const int warps = tiling_.warpgroups * warpgroup_warps;
        here_.when(less(turn, schedule_.turns(here_)), [&] {
            prefetch_streamed(here_, {window_of(turn),
                                      {tiling_.m, problem_.columns(tiling_)},
                                      warp % warps * here_.target->warp_size + here_.lane(),
                                      tiling_.warpgroups * warpgroup_threads});
        });
    }

    void consume(const expr& warp) {
        const int sides = tiling_.ping_pong;
        const expr side = sides_.side_of(warp);
        const expr first_row = warp / warpgroup_warps % tiling_.warpgroups * (tiling_.m / tiling_.warpgroups);
        const coordinates corner = wgmma_corner(warp) + coordinates{first_row};
        const auto pass_turn = [&] { sides_.pass_turn(side); };
        here_.indices().loop(ceil_div(schedule_.turns(here_) - side, sides), [&](const expr& round) {
            const expr turn = round * sides + side;
            const output_window window = window_of(turn);
            results_.begin(window, corner, warp, split_);
            prefetch(turn + sides, warp);
            sides_.await_turn(side, round);
            // Only the remainder matters, and it cannot overflow.
            ring_.seek(turn % (2 * tiling_.stages) * (steps_ % (2 * tiling_.stages)));

            tile accumulators = nothing_;
            const auto all_steps = [&] {
                accumulators = problem_.splits_floats   ? multiply_split_floats(window, corner, warp)
                               : problem_.rounds_left() ? round_and_multiply(corner, pass_turn)
                               : problem_.promotes()    ? multiply_and_promote(window, corner, first_row, pass_turn)
                                                        : multiply(first_row, pass_turn);
            };
            // NVIDIA's compiler serialises all products if zeros can reach their wait without passing one.
            if (steps_.is_constant())
                all_steps();
            else
                branch(here_.indices().evaluate(steps_) > 0, {accumulators}, all_steps, pass_turn);
            results_.finish(accumulators, round);
        });
        results_.close();
    }

    wgmma_problem problem_;
    wgmma_tiling tiling_;
    tile_schedule schedule_;
    block here_;
    kernel::buffer memory_;
    pipeline ring_;
    tile nothing_;
    epilogue results_;
    consumer_sides sides_;
    /// This block's part of K.
    expr split_;
    expr first_step_;
    expr steps_;
};

} // namespace

expr generate_wgmma_gemm(const chip& target, codegen::emitter& body, const wgmma_tiling& tiling) {
    return wgmma_gemm{target, body, tiling}.run();
}

} // namespace ingot::gpu
