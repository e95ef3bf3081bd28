// The mixed-input GEMM of warpgroups. wgmma takes its left operand from registers, so all consumers decode.
//
// TMA brings the activations and the packed codes. Each of the producer's threads turns the scales and zero points of
// a column into the form in which the consumers apply them.
#include "targets/gpu/gemm/mixed_tiling.hpp"
#include "targets/gpu/tile/mma.hpp"
#include "targets/gpu/tile/pipeline.hpp"
#include "targets/kernel/overlap.hpp"

#include <algorithm>

namespace ingot::gpu {
namespace {

using kernel::values;

constexpr int band_rows = 2048;

tile_grid grid_of(const mixed_problem& problem, const mixed_tiling& tiling) {
    tile_grid grid = problem.grid({tiling.rows, problem.columns(tiling)}, band_rows);
    grid.team = tiling.splits;
    if (tiling.splits == 1)
        grid.resident = [=](const expr& multiprocessors) { return multiprocessors * tiling.resident_blocks(); };
    return grid;
}

std::vector<tile_source> factor_sources(const mixed_problem& problem, const mixed_tiling& tiling) {
    std::vector<tile_source> all;
    for (int core = 0; core < problem.core_count(); ++core)
        all.push_back({.ins = problem.operands[1 + core].ins,
                       .batch = problem.batch,
                       .rows = problem.n,
                       .computed_lanes = problem.factor_length(core, tiling)});
    return all;
}

class mixed_gemm {
public:
    mixed_gemm(const chip& target, codegen::emitter& body, const mixed_tiling& tiling)
        : problem_(target, body.source()), tiling_(tiling), schedule_(target, grid_of(problem_, tiling)),
          here_(target, body, (1 + tiling.consumers()) * warpgroup_threads, schedule_.blocks()),
          factors_(factor_sources(problem_, tiling)),
          memory_(body.code().shared(uint8_type, ring_bytes() + problem_.epilogue_for(tiling).shared_bytes(), 1024)),
          ring_(here_, loaders(),
                {.stages = tiling.stages,
                 .consumer_warps = tiling.consumers() * warpgroup_warps,
                 .feeds_wgmma_by_threads = false},
                memory_),
          results_(here_, problem_.epilogue_for(tiling), problem_.result_layout(tiling.rows, tiling.units),
                   memory_.at(ring_bytes())),
          steps_(problem_.steps(tiling)), first_step_(schedule_.rank(here_) * steps_),
          batch_depth_(std::min(64, tiling.depth / tiling.ways / 2)) {
        body.code().set_cluster(tiling.splits);
    }

    expr run() {
        const auto initialize = [&] {
            ring_.initialize();
            results_.initialize();
        };
        const register_split registers = tiling_.accumulators() > 64 ? register_split{72, 216} : register_split{};
        specialize_warps(
            here_, registers, initialize, ring_.producer_threads(), [&] { produce(); },
            [&](const expr& warp) { consume(warp); });
        return schedule_.blocks();
    }

private:
    /// What a batch of wgmmas needs from shared memory.
    using coded_batch = std::vector<coded_column>;

    int ring_bytes() const { return tiling_.stages * problem_.stage_bytes(tiling_); }

    /// The activations, and then the codes and the factors of each core.
    std::vector<tile_loader> loaders() const {
        const int columns = problem_.columns(tiling_);
        const loader_options options{.threads = warpgroup_threads, .may_use_tma = true};
        std::vector<tile_loader> all{{here_, problem_.left(), {tiling_.rows, tiling_.depth}, options}};
        for (int core = 0; core < problem_.core_count(); ++core) {
            all.emplace_back(here_, problem_.codes[core], cell{columns, tiling_.depth / 2}, options);
            all.emplace_back(here_, factors_[core], cell{columns, factors_[core].computed_lanes}, options);
        }
        return all;
    }

    output_window window_of(const expr& turn) const {
        const tile_place place = schedule_.place(here_, turn);
        return problem_.window(place.batch, {place.row * tiling_.rows, place.column * problem_.columns(tiling_)});
    }

    /// Calls `visit` for each core, each column of this thread of the producer, and each piece of a step that is either
    /// wholly within K or wholly past it. Such a one repeats the last.
    void for_each_piece(const output_window& window, const expr& step,
                        const std::function<void(int core, const codegen::position&, int depth)>& visit) const {
        const int depth = lanes_dividing(problem_.k, tiling_.depth);
        for (int core = 0; core < problem_.core_count(); ++core) {
            for (int first = 0; first < problem_.columns(tiling_); first += warpgroup_threads) {
                const expr own = (first + here_.thread) % problem_.columns(tiling_);
                const expr column = here_.clamp(window.first.column + own, problem_.n);
                for (int piece = 0; piece < tiling_.depth / depth; ++piece) {
                    const expr number = (first_step_ + step) * (tiling_.depth / depth) + piece;
                    const expr k = here_.clamp(number, problem_.k / depth) * depth;
                    visit(
                        core,
                        {problem_.operands[1 + core].index(window.batch, column, k), less(number, problem_.k / depth)},
                        depth);
                }
            }
        }
    }

    std::vector<values> load_groups(const output_window& window, const expr& step) const {
        std::vector<values> loaded;
        for_each_piece(window, step, [&](int core, const codegen::position& first, int depth) {
            loaded.push_back(problem_.decoders[core].load_groups(*here_.body, first.index, depth));
        });
        return loaded;
    }

    /// By loader: a line for each of this thread's columns.
    std::vector<values> factors_of(const output_window& window, const expr& step,
                                   const std::vector<values>& loaded) const {
        std::vector<values> lines(1 + (2 * problem_.cores.size()));
        values line;
        auto next = loaded.begin();
        for_each_piece(window, step, [&](int core, const codegen::position& first, int depth) {
            line.push_back(bitcast(problem_.decoders[core].factors(*here_.body, first, depth, *next++), problem_.type));
            if (std::ssize(line) * depth < tiling_.depth)
                return;
            if (const int spare = factors_[core].computed_lanes - concat(line).lanes(); spare > 0)
                line.push_back(here_.code().zero(problem_.type, spare));
            lines[2 + (2 * core)].push_back(concat(std::exchange(line, {})));
        });
        return lines;
    }

    /// Scales are loaded a few steps ahead. The loop has those unrolled, since to move a register would be to wait for
    /// its load.
    void produce_tile(const expr& turn) {
        const output_window window = window_of(turn);
        aim(window);
        const int ahead = static_cast<int>(std::min<std::int64_t>(steps_, 3));
        std::vector<std::vector<values>> loaded;
        for (int i = 0; i < ahead; ++i)
            loaded.push_back(load_groups(window, i));
        const auto fill = [&](const expr& step, int slot) {
            ring_.fill({here_.indices().bind(first_step_ + step, steps_ * tiling_.splits)},
                       less_equal(tiling_.stages, turn * tiling_.stages + step),
                       factors_of(window, step, loaded[slot]));
        };
        loop(here_, steps_ / ahead, {loaded, ring_}, [&](const expr& round) {
            for (int i = 0; i < ahead; ++i) {
                fill(round * ahead + i, i);
                loaded[i] = load_groups(window, (round + 1) * ahead + i);
            }
        });
        for (int i = 0; i < steps_ % ahead; ++i)
            fill((steps_ / ahead * ahead) + i, i);
    }

    void aim(const output_window& window) {
        std::vector<expr> first_rows(1 + (2 * problem_.cores.size()), window.first.column);
        first_rows[0] = window.first.row;
        ring_.aim(window.batch, first_rows);
    }

    void produce() {
        aim(window_of(0));
        ring_.fill_weights(first_step_, steps_);
        kernel::await_earlier_kernel(here_.code());
        loop(here_, schedule_.turns(here_), {ring_}, [&](const expr& turn) { produce_tile(turn); });
    }

    int units_per_core() const { return tiling_.units / problem_.core_count(); }
    expr way_of(const expr& warp) const { return warp / (tiling_.warpgroups * warpgroup_warps); }
    expr first_column(const expr& warp) const {
        return warp % (tiling_.warpgroups * warpgroup_warps) * units_per_core() * unit_columns;
    }
    /// Where a batch begins in its stage.
    expr first_k(const expr& warp, int batch) const {
        return way_of(warp) * (tiling_.depth / tiling_.ways) + batch / tiling_.units * batch_depth_;
    }

    /// Batches go by K, and then by unit.
    coded_batch read(const pipeline::stage& now, const expr& warp, int batch) const {
        const int unit = batch % tiling_.units;
        const expr k = first_k(warp, batch);
        const int core = unit / units_per_core();
        const int run = problem_.decoders[core].shared_run(tiling_.depth);
        const int lanes = problem_.factor_lanes(core);
        const expr first = first_column(warp) + unit % units_per_core() * unit_columns;
        const values codes = problem_.read_codes(
            here_, core, now[1 + (2 * core)].slice({first, k / 2}, {unit_columns, batch_depth_ / 2}));
        coded_batch columns;
        for (const int number : {0, 1}) {
            const expr column = first + mixed_operands::own_column(here_, number);
            columns.push_back(
                {codes[number], mixed_operands::read_words(here_, now[2 + (2 * core)], {column, k / run * lanes},
                                                           std::max(batch_depth_ / run, 1) * lanes)});
        }
        return columns;
    }

    /// One batch is in flight while the next is decoded. Reads go two further ahead, as ptxas sinks each to the next
    /// fence.
    std::vector<tile> multiply(const expr& warp) {
        std::vector<tile> sums(tiling_.units, wgmma_zeros(here_, {wgmma_rows, tiling_.rows}, problem_.type));
        const int batches = tiling_.depth / tiling_.ways / batch_depth_ * tiling_.units;
        ring_.for_each_stage(steps_, {sums}, [&](const pipeline::stage& now) {
            std::vector<coded_batch> coded;
            for (int batch = 0; batch < batches; ++batch) {
                while (std::ssize(coded) < std::min(batch + 3, batches))
                    coded.push_back(read(now, warp, static_cast<int>(coded.size())));
                const int unit = batch % tiling_.units;
                const shared_tile rows = now[0].slice({0, first_k(warp, batch)}, {tiling_.rows, batch_depth_});
                sums[unit] =
                    wgmma(here_, problem_.decode(here_, unit / units_per_core(), coded[batch]), rows, sums[unit]);
                here_.target->wgmma->wait(here_.code(), 1, {});
                if (batch == 0)
                    ring_.release_before(now, less(0, now.step));
            }
        });
        for (tile& each : sums)
            each = wgmma_wait(here_, 0, each);
        ring_.release_last();
        return sums;
    }

    void consume(const expr& warp) {
        here_.indices().loop(schedule_.turns(here_), [&](const expr& turn) {
            results_.begin(window_of(turn), {0, first_column(warp)}, warp,
                           schedule_.rank(here_) * tiling_.ways + way_of(warp));
            // Only the remainder matters, and it cannot overflow.
            ring_.seek(turn % (2 * tiling_.stages) * (steps_ % (2 * tiling_.stages)));
            results_.finish(problem_.as_result(multiply(warp)), turn);
        });
    }

    mixed_problem problem_;
    mixed_tiling tiling_;
    tile_schedule schedule_;
    block here_;
    /// They only give the loaders their shapes.
    std::vector<tile_source> factors_;
    kernel::buffer memory_;
    pipeline ring_;
    epilogue results_;
    /// This block's part of K.
    std::int64_t steps_;
    expr first_step_;
    /// The K of the wgmmas that start together.
    int batch_depth_;
};

} // namespace

expr generate_mixed_gemm(const chip& target, codegen::emitter& body, const mixed_tiling& tiling) {
    return mixed_gemm{target, body, tiling}.run();
}

} // namespace ingot::gpu
