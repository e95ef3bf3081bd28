// The GEMM of mma.sync, MFMA, WMMA or multiply-adds. A block takes one tile, and all of its warps both load and
// multiply.
#include "targets/gpu/gemm/block_scales.hpp"
#include "targets/gpu/gemm/inline_sums.hpp"
#include "targets/gpu/gemm/mma_tiling.hpp"
#include "targets/gpu/gemm/split_float.hpp"
#include "targets/gpu/tile/pipeline.hpp"
#include "targets/gpu/tile/split_mma.hpp"

#include <algorithm>

namespace ingot::gpu {
namespace {

constexpr int band_tiles = 8;

tile_grid grid_of(const mma_problem& problem, const mma_tiling& tiling) {
    tile_grid grid = problem.grid({tiling.m, tiling.n}, band_tiles * tiling.m);
    grid.keeps_to_chiplets = true;
    return grid;
}

class mma_gemm {
public:
    mma_gemm(const chip& target, codegen::emitter& body, const mma_tiling& tiling)
        : problem_(target, body.source()), tiling_(tiling), unit_(unit_for(target, problem_, tiling)),
          schedule_(target, grid_of(problem_, tiling)),
          here_(target, body, tiling.warps() * target.warp_size, schedule_.blocks()),
          steps_(tiling.k / tiling.warps_k / unit_.k), split_(here_.warp() / (tiling.warps_m * tiling.warps_n)),
          corner_{here_.warp() / tiling.warps_n % tiling.warps_m * tiling.warp_size().row,
                  here_.warp() % tiling.warps_n * tiling.warp_size().column} {
        const tile_place place = schedule_.place(here_);
        window_ = problem_.window(place.batch, {place.row * tiling.m, place.column * tiling.n});
    }

    expr run() {
        here_.when(less(0, schedule_.turns(here_)), [&] { take_tile(); });
        return schedule_.blocks();
    }

private:
    void take_tile() {
        supply_inline_sums(here_);
        const loader_options options{.threads = here_.threads,
                                     .may_use_tma = unit_.instruction != nullptr &&
                                                    here_.indices().type() == int32_type && proved(less(0, problem_.k)),
                                     .wants_k_major = unit_.instruction != nullptr};
        std::vector<tile_loader> loaders;
        for (const tile_source& each : problem_.operands)
            loaders.emplace_back(here_, each, cell{loaders.empty() ? tiling_.m : tiling_.n, tiling_.k}, options,
                                 loaders.empty() ? unit_.a : unit_.b);
        // The epilogue takes the ring's memory.
        const epilogue_plan plan = epilogue_for(*here_.target, problem_, tiling_);
        const kernel::buffer memory = here_.code().shared(
            uint8_type, std::max(pipeline::bytes_for(loaders, tiling_.stages), plan.shared_bytes()), 1024);
        pipeline ring{here_, loaders, options_for(loaders), memory};

        tile accumulators = zeros(
            here_, unit_.accumulators({tiling_.warp_size().row, tiling_.warp_size().column * problem_.core_count()}),
            problem_.accumulator_type);
        if (problem_.k != 0) {
            ring.aim(window_.batch, problem_.first_rows(window_));
            accumulators =
                tiling_.ping_pong_steps > 0 ? multiply_in_turns(ring, accumulators) : multiply(ring, accumulators);
        }
        if (problem_.splits_floats) {
            const int run = steps_ * unit_.k;
            accumulators = finish_split_sums(here_, problem_, accumulators, window_, corner_,
                                             {split_ * run, ceil_div(problem_.k, tiling_.k), run, tiling_.k})
                               .in_fragments();
        }
        epilogue results{here_, plan, accumulators.layout(), memory};
        results.begin(window_, corner_, here_.warp(), split_);
        results.finish(accumulators);
    }

    pipeline_options options_for(const std::vector<tile_loader>& loaders) const {
        const auto is_counted = [](const tile_loader& each) { return each.plan().counted_loads > 0; };
        const auto is_plain = [](const tile_loader& each) {
            return each.source().direct_lanes > 1 && each.can_wait_in_registers();
        };
        const bool ping_pong = tiling_.ping_pong_steps > 0;
        const bool is_mfma = unit_.instruction != nullptr && here_.target->each.matrix_issue_cycles > 0;
        const bool counts_loads = std::ranges::all_of(loaders, is_counted);
        const bool has_plain_loads = counts_loads || (!ping_pong && std::ranges::all_of(loaders, is_plain));
        // With 64-bit indices nothing goes straight to LDS, and registers hold only one step.
        return {.stages = counts_loads || here_.target->async_copy ? tiling_.stages : std::min(tiling_.stages, 2),
                .ping_pong = ping_pong,
                .unrolls = is_mfma && counts_loads,
                .interleaves = is_mfma && has_plain_loads && columns_per_scale(problem_, tiling_.n) == 0};
    }

    /// A wave that starts all its loads at once stalls on the memory's queue. So each goes with its share of these.
    void interleave(int loads, int reads, int products) const {
        for (int i = 0; i < loads; ++i) {
            for (const auto& [kind, all] : {std::pair{instruction_kind::shared_read, reads},
                                            {instruction_kind::load, loads},
                                            {instruction_kind::matrix, products}})
                if (const int share = (all * (i + 1) / loads) - (all * i / loads); share > 0)
                    here_.hardware().schedule_next(here_.code(), kind, share);
        }
    }

    /// The warp's left and right operands for one instruction's K of a stage.
    std::vector<tile> load_operands(const pipeline::stage& from, int step) const {
        const expr k = (split_ * steps_ + step) * unit_.k;
        const auto [rows, columns] = tiling_.warp_size();
        const tile left = load(here_, from[0].slice({corner_.row, k}, {rows, unit_.k}), unit_.left(rows, unit_.k));
        std::vector<tile> rights;
        for (int core = 0; core < problem_.core_count(); ++core)
            rights.push_back(load(here_, from[core + 1].slice({corner_.column, k}, {columns, unit_.k}),
                                  unit_.right(columns, unit_.k)));
        return {left, tile::stacked(rights)};
    }

    tile multiply_in_turns(pipeline& ring, tile accumulators) const {
        const cell half{accumulators.layout().count().row / 2, accumulators.layout().count().column};
        ring.start(ring.along_k());
        ring.for_each_stage(ceil_div(problem_.k, tiling_.k), {accumulators}, [&](const pipeline::stage& now) {
            std::vector<tile> halves{accumulators.slice({}, half), accumulators.slice({half.row, 0}, half)};
            for (int step = 0; step < steps_;) {
                std::vector<std::vector<tile>> held;
                while (std::ssize(held) < tiling_.ping_pong_steps)
                    held.push_back(load_operands(now, step++));
                if (step == tiling_.ping_pong_steps)
                    interleave(ring.loads_to_interleave(), step * count_reads(*here_.target, problem_, tiling_), 0);
                const auto multiply_half = [&](int i) {
                    for (const std::vector<tile>& each : held)
                        halves[i] =
                            mma(here_, unit_, each[0].slice({i * half.row, 0}, {half.row, 1}), each[1], halves[i]);
                };
                if (step == steps_)
                    ring.take_last_turn(multiply_half);
                else
                    ring.take_turn([&] {
                        multiply_half(0);
                        multiply_half(1);
                    });
            }
            accumulators = tile::stacked(halves);
        });
        return accumulators;
    }

    tile multiply(pipeline& ring, tile accumulators) const {
        const tile nothing = accumulators;
        std::optional<block_scales> scales;
        if (columns_per_scale(problem_, tiling_.n) != 0)
            scales.emplace(here_, problem_.cores, nothing.layout(), window_, tiling_.n,
                           corner_ + nothing.layout().corner(here_));

        // Operands are loaded one step ahead of their use, also across the barrier between two stages. Where other
        // warps hide that wait, the registers are better spent on those.
        const bool loads_ahead = here_.target->wanted_warps == 0;
        // Beside so many accumulators, a second set of operands would be spilled.
        const bool is_crowded = std::ssize(nothing.layout().cells()) >= 128 && ring.loads_to_interleave() == 0;
        const pipeline::stage first = ring.start(ring.along_k());
        std::vector<tile> operands = loads_ahead ? load_operands(first, 0) : std::vector<tile>{};
        ring.for_each_stage(ceil_div(problem_.k, tiling_.k), {accumulators, operands}, [&](const pipeline::stage& now) {
            // A stage lies within one block of scales, and is then summed on its own.
            const kernel::values loaded = scales ? scales->load(now.step * tiling_.k) : kernel::values{};
            tile sums = scales ? nothing : accumulators;
            for (int step = 0; step < steps_ && !loads_ahead; ++step) {
                const std::vector<tile> held = load_operands(now, step);
                sums = mma(here_, unit_, held[0], held[1], sums);
                // LLVM would load and widen the operands of all steps first.
                if (unit_.instruction == nullptr || is_crowded)
                    here_.hardware().keep_order(here_.code());
            }
            for (int step = 1; step <= steps_ && loads_ahead; ++step) {
                const std::vector<tile> held = operands;
                const bool loads_first = step < steps_ || !ring.waits_on_this_turn();
                if (loads_first)
                    operands = step < steps_ ? load_operands(now, step) : load_operands(ring.advance(), 0);
                sums = problem_.splits_floats ? scaled_split_mma(here_, unit_, held[0], held[1], sums)
                                              : mma(here_, unit_, held[0], held[1], sums);
                if (!loads_first)
                    operands = load_operands(ring.advance(), 0);
            }
            if (const int loads = ring.loads_to_interleave(); loads > 0) {
                // The first operands come first, and the loads have the second half of the products to arrive in.
                const int reads = count_reads(*here_.target, problem_, tiling_);
                const auto products = static_cast<int>(sums.parts().size()) * steps_ * unit_.k / unit_.instruction->k;
                here_.hardware().schedule_next(here_.code(), instruction_kind::shared_read, reads);
                interleave(loads, steps_ > 1 ? reads : 0, products / 2);
            }
            accumulators = scales ? fma(sums, scales->factors(loaded), accumulators) : sums;
        });
        return accumulators;
    }

    mma_problem problem_;
    mma_tiling tiling_;
    matrix_unit unit_;
    tile_schedule schedule_;
    block here_;
    /// Of a warp, in each stage.
    int steps_;
    expr split_;
    /// Of the warp's accumulators, within the tile.
    coordinates corner_;
    output_window window_;
};

} // namespace

expr generate_mma_gemm(const chip& target, codegen::emitter& body, const mma_tiling& tiling) {
    return mma_gemm{target, body, tiling}.run();
}

} // namespace ingot::gpu
