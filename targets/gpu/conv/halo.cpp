// A direct convolution by warpgroups. The GEMM fetches a pixel once for each tap that reads it, which few filters
// cannot hide. Here a stage has the patch of pixels under a tile, with its halo, and the filters of several taps.
//
// The patch lies in panels of 16 bytes with no swizzle, so an operand of wgmma may begin at any pixel. Each tap is thus
// a product with the same patch, from another corner.
#include "targets/gpu/conv/halo_tiling.hpp"
#include "targets/gpu/tile/consumer_sides.hpp"
#include "targets/gpu/tile/mma.hpp"
#include "targets/kernel/overlap.hpp"

namespace ingot::gpu {
namespace {

tile_grid grid_of(const halo_problem& problem, const halo_tiling& tiling) {
    // The groups of one tile come together, as they share lines of the cache.
    return {.batch = problem.grid(tiling),
            .rows = product(problem.view.groups),
            .columns = ceil_div(problem.gemm.n, tiling.product.n),
            .resident = [](const expr& multiprocessors) { return multiprocessors; }};
}

class halo {
public:
    halo(const chip& target, codegen::emitter& body, const halo_problem& problem, const halo_tiling& tiling)
        : problem_(problem), tiling_(tiling), product_(tiling.product), pixels_(problem.pixels(body.source(), tiling)),
          filters_(problem.filters(body.source(), tiling)), schedule_(target, grid_of(problem, tiling)),
          here_(target, body, (1 + product_.consumers()) * warpgroup_threads, schedule_.blocks()),
          memory_(body.code().shared(uint8_type, ring_bytes() + problem.epilogue_for(tiling).shared_bytes(), 1024)),
          ring_(here_, loaders(), {product_.stages, product_.warpgroups * warpgroup_warps}, memory_),
          nothing_(wgmma_zeros(here_, {product_.m / product_.warpgroups, product_.n}, problem.gemm.type)),
          results_(here_, problem.epilogue_for(tiling), nothing_.layout(), memory_.at(ring_bytes())),
          sides_(here_, product_.ping_pong, product_.warpgroups * warpgroup_warps),
          passes_(problem.taps() / tiling.tap_count()), chunks_(ceil_div(problem.view.channels, tiling.depth)) {}

    expr run() {
        const auto initialize = [&] {
            ring_.initialize();
            sides_.initialize();
        };
        specialize_warps(
            here_, problem_.registers(tiling_), initialize, ring_.producer_threads(), [&] { produce(); },
            [&](const expr& warp) { consume(warp); });
        return schedule_.blocks();
    }

private:
    int ring_bytes() const { return rounded_up(std::int64_t{product_.stages} * problem_.stage_bytes(tiling_), 1024); }

    std::vector<tile_loader> loaders() const {
        return {{here_,
                 pixels_,
                 {problem_.patch_lines(tiling_), tiling_.depth},
                 {.threads = warpgroup_threads, .is_unswizzled = true}},
                {here_,
                 filters_,
                 {tiling_.tap_count() * product_.n, tiling_.depth},
                 {.threads = warpgroup_threads, .may_use_tma = true, .matrices = tiling_.tap_count()}}};
    }

    tensor_index group_of(const tile_place& place) const {
        return tensor_index(problem_.view.groups.size(), place.row);
    }

    void produce() {
        const auto aim = [&](const expr& turn, const expr& pass) {
            const tile_place place = schedule_.place(here_, turn);
            tensor_index batch = group_of(place);
            batch.insert(batch.end(), place.batch.begin(), place.batch.end());
            batch.push_back(pass * tiling_.tap_count());
            ring_.aim(batch, {0, place.column * product_.n});
        };
        aim(0, 0);
        ring_.fill_weights(0, chunks_);
        kernel::await_earlier_kernel(here_.code());
        loop(here_, schedule_.turns(here_) * passes_, {ring_}, [&](const expr& number) {
            aim(number / passes_, number % passes_);
            ring_.produce(0, chunks_, min(number, 1));
        });
        ring_.finish_producing();
    }

    output_window window_of(const expr& turn) const {
        const tile_place place = schedule_.place(here_, turn);
        const auto locate = [this, place](const expr& row) {
            const std::vector<expr>& positions = problem_.view.positions;
            const std::vector<expr> sides = problem_.sides(tiling_);
            const coordinates within = tiling_.position_of(row);
            tensor_index at(positions.size());
            at.end()[-2] = within.row;
            at.back() = within.column;
            output_row found{group_of(place), 1};
            for (std::size_t i = 0; i < at.size(); ++i) {
                at[i] = place.batch[i] * sides[i] + at[i];
                found.is_inside = both(found.is_inside, less(at[i], positions[i]));
                at[i] = here_.clamp(at[i], positions[i]);
            }
            found.index.push_back(linearize(at, positions));
            return found;
        };
        return {group_of(place), {0, place.column * product_.n}, problem_.gemm.m, problem_.gemm.n, locate};
    }

    /// In the patch: the line of a row's pixel for a tap.
    expr line_of(const expr& row, const cell& tap = {}) const {
        const auto [down, across] = tiling_.position_of(row);
        return (down + tap.row * problem_.dilation().row) * problem_.patch(tiling_).column + across +
               tap.column * problem_.dilation().column;
    }

    wgmma_shifts shifts() const {
        wgmma_shifts all{.pitch = static_cast<int>(line_of(8).constant())};
        for (int tap = 0; tap < tiling_.tap_count(); ++tap) {
            std::vector<int>& lines = all.first_lines.emplace_back();
            for (int unit = 0; unit < product_.units(); ++unit)
                lines.push_back(static_cast<int>(
                    line_of(unit * wgmma_rows, {tap / tiling_.taps.column, tap % tiling_.taps.column}).constant()));
        }
        return all;
    }

    void consume(const expr& warp) {
        const expr side = sides_.side_of(warp);
        const expr first_row = warp / warpgroup_warps % product_.warpgroups * (product_.m / product_.warpgroups);
        const expr steps = passes_ * chunks_;
        here_.indices().loop(ceil_div(schedule_.turns(here_) - side, product_.ping_pong), [&](const expr& round) {
            const expr turn = round * product_.ping_pong + side;
            results_.begin(window_of(turn), wgmma_corner(warp) + coordinates{first_row}, warp);
            sides_.await_turn(side, round);
            // Only the remainder matters, and it cannot overflow.
            ring_.seek(turn % (2 * product_.stages) * (steps % (2 * product_.stages)));
            tile accumulators = nothing_;
            ring_.for_each_stage(steps, {accumulators}, [&](const pipeline::stage& now) {
                accumulators = wgmma(here_, now[0].slice({line_of(first_row)}, {}), shifts(), now[1], accumulators);
                // One stage's products stay in flight while the next one's begin.
                here_.target->wgmma->wait(here_.code(), 1, {});
                ring_.release_before(now, less(0, now.step));
            });
            sides_.pass_turn(side);
            accumulators = wgmma_wait(here_, 0, accumulators);
            ring_.release_last();
            results_.finish(accumulators, round);
        });
    }

    halo_problem problem_;
    halo_tiling tiling_;
    wgmma_tiling product_;
    tile_source pixels_;
    tile_source filters_;
    tile_schedule schedule_;
    block here_;
    kernel::buffer memory_;
    pipeline ring_;
    tile nothing_;
    epilogue results_;
    consumer_sides sides_;
    /// A tile has a stage for each of these parts of the window, and each of these parts of the channels.
    expr passes_;
    expr chunks_;
};

} // namespace

expr generate_halo(const chip& target, codegen::emitter& body, const halo_problem& problem, const halo_tiling& tiling) {
    return halo{target, body, problem, tiling}.run();
}

} // namespace ingot::gpu
