// The mixed-input GEMM for chips without wgmma, and up to 128 rows. Codes and activations arrive by `cp.async`, and
// each lane loads the scales of its own columns one step ahead. Where columns are few, the warps of a block split K.
#include "targets/gpu/gemm/mixed_operands.hpp"
#include "targets/gpu/generators.hpp"
#include "targets/gpu/tile/epilogue.hpp"
#include "targets/gpu/tile/mma.hpp"
#include "targets/gpu/tile/pipeline.hpp"

#include <algorithm>
#include <map>

namespace ingot::gpu {
namespace {

using kernel::values;

/// Those of a warp share each fragment of the activations. A dual GEMM has one for each core.
constexpr int units = 2;
/// The codes that a lane reads at once.
constexpr int piece_depth = 32;

struct mixed_mma_tiling {
    int rows = 0;
    int warps_n = 1;
    int warps_k = 1;
    /// Of a stage.
    int depth = 0;
    int stages = 0;

    int warps() const { return warps_n * warps_k; }
    int all_columns() const { return warps_n * units * unit_columns; }
    int stage_bytes() const { return depth * ((2 * rows) + (all_columns() / 2)); }
    std::string name() const {
        return to_text("mixed_", rows, "x", all_columns(), "x", depth, "_splits", warps_k, "_stages", stages);
    }
};

class mixed_mma_gemm {
public:
    mixed_mma_gemm(const chip& target, codegen::emitter& body, const mixed_mma_tiling& tiling)
        : problem_(target, body.source()), tiling_(tiling), columns_(tiling.all_columns() / problem_.core_count()),
          schedule_(target, problem_.grid({tiling.rows, columns_}, 2 * tiling.rows)),
          here_(target, body, tiling.warps() * target.warp_size, schedule_.blocks()),
          split_(here_.warp() / tiling.warps_n),
          first_column_(here_.warp() % tiling.warps_n * (columns_ / tiling.warps_n)),
          warp_depth_(tiling.depth / tiling.warps_k), loaded_depth_(lanes_dividing(problem_.k, warp_depth_)) {
        const tile_place place = schedule_.place(here_);
        window_ = problem_.window(place.batch, {place.row * tiling.rows, place.column * columns_});
    }

    expr run() {
        std::vector<tile_loader> loaders{{here_, problem_.left(), {tiling_.rows, tiling_.depth}, {here_.threads}}};
        for (const tile_source& each : problem_.codes)
            loaders.emplace_back(here_, each, cell{columns_, tiling_.depth / 2}, loader_options{here_.threads});
        // The epilogue takes the ring's memory.
        const epilogue_plan plan{.means = store_means::split_k,
                                 .size = {tiling_.rows, columns_},
                                 .cores = problem_.core_count(),
                                 .warps = tiling_.warps(),
                                 .splits = tiling_.warps_k};
        const kernel::buffer memory = here_.code().shared(
            uint8_type, std::max(pipeline::bytes_for(loaders, tiling_.stages), plan.shared_bytes()), 1024);
        pipeline ring{here_, loaders, {tiling_.stages}, memory};
        ring.aim(window_.batch, problem_.first_rows(window_));

        const matrix_unit unit = matrix_unit::of(*problem_.instruction);
        std::vector<tile> sums(units, zeros(here_, unit.accumulators({unit_columns, tiling_.rows}), float_type));
        std::vector<values> groups = load_groups(0);
        ring.start(ring.along_k());
        ring.for_each_stage(ceil_div(problem_.k, tiling_.depth), {sums, groups}, [&](const pipeline::stage& now) {
            multiply(unit, now, std::exchange(groups, load_groups(now.step + 1)), sums);
        });

        const tile accumulators = problem_.as_result(sums);
        epilogue results{here_, plan, accumulators.layout(), memory};
        results.begin(window_, {0, first_column_}, here_.warp(), split_);
        results.finish(accumulators);
        return schedule_.blocks();
    }

private:
    int core_of(int unit) const { return unit * problem_.core_count() / units; }
    /// Among the block's.
    expr first_of(int unit) const { return first_column_ + unit % (units / problem_.core_count()) * unit_columns; }

    /// The first of the weights whose scales are loaded together. Past the end of K, it repeats the last such.
    codegen::position position_of(const expr& step, int k, int unit, int number) const {
        const expr piece = (step * tiling_.warps_k + split_) * (warp_depth_ / loaded_depth_) + k / loaded_depth_;
        const expr pieces = problem_.k / loaded_depth_;
        const expr column =
            here_.clamp(window_.first.column + first_of(unit) + mixed_operands::own_column(here_, number), problem_.n);
        return {problem_.operands[1 + core_of(unit)].index(window_.batch, column,
                                                           here_.clamp(piece, pieces) * loaded_depth_),
                less(piece, pieces)};
    }

    /// By K, by unit, and by the lane's column.
    std::vector<values> load_groups(const expr& step) const {
        std::vector<values> loaded;
        for (int k = 0; k < warp_depth_; k += loaded_depth_)
            for (int unit = 0; unit < units; ++unit)
                for (const int number : {0, 1})
                    loaded.push_back(problem_.decoders[core_of(unit)].load_groups(
                        *here_.body, position_of(step, k, unit, number).index, loaded_depth_));
        return loaded;
    }

    void multiply(const matrix_unit& instruction, const pipeline::stage& now, const std::vector<values>& groups,
                  std::vector<tile>& sums) const {
        for (int k = 0; k < warp_depth_; k += piece_depth) {
            const expr in_stage = split_ * warp_depth_ + k;
            const tile rows = load(here_, now[0].slice({0, in_stage}, {tiling_.rows, piece_depth}),
                                   instruction.right(tiling_.rows, piece_depth));
            for (int unit = 0; unit < units; ++unit) {
                const dequantizer& decoder = problem_.decoders[core_of(unit)];
                const int run = decoder.shared_run(loaded_depth_);
                const values codes = problem_.read_codes(
                    here_, core_of(unit),
                    now[1 + core_of(unit)].slice({first_of(unit), in_stage / 2}, {unit_columns, piece_depth / 2}));
                std::vector<coded_column> columns;
                for (const int number : {0, 1}) {
                    const kernel::value factors =
                        decoder.factors(*here_.body, position_of(now.step, k, unit, number), loaded_depth_,
                                        groups[(((k / loaded_depth_ * units) + unit) * 2) + number]);
                    columns.push_back({codes[number], slice(factors, k % loaded_depth_ / run * decoder.factor_words(),
                                                            std::max(piece_depth / run, 1) * decoder.factor_words())});
                }
                sums[unit] = mma(here_, instruction, problem_.decode(here_, core_of(unit), columns).in_fragments(),
                                 rows, sums[unit]);
            }
        }
    }

    mixed_operands problem_;
    mixed_mma_tiling tiling_;
    /// Of each core.
    int columns_;
    tile_schedule schedule_;
    block here_;
    expr split_;
    /// The warp's, among the block's.
    expr first_column_;
    /// The warp's part of a stage, and the pieces of that which are either wholly within K or wholly past it.
    int warp_depth_;
    int loaded_depth_;
    output_window window_;
};

/// From the fastest on. The busiest multiprocessor is bound by its loads from the cache, or by its products.
std::vector<codegen::kernel_plan::candidate> ranked(const chip& target, const mixed_operands& problem, int rows) {
    constexpr int warps = 8;
    constexpr int most_stages = 4;
    std::multimap<double, mixed_mma_tiling> by_cycles;
    for (const int warps_n : {4, 2, 1}) {
        mixed_mma_tiling tiling{.rows = std::min(rows, 64), .warps_n = warps_n, .depth = 256};
        if (3 * tiling.stage_bytes() > target.shared_bytes)
            tiling.depth /= 2;
        tiling.warps_k = std::min(warps / warps_n, tiling.depth / piece_depth);
        tiling.stages = std::min(target.shared_bytes / tiling.stage_bytes(), most_stages);
        const expr blocks = product(problem.batch) * ceil_div(problem.n * problem.core_count(), tiling.all_columns()) *
                            (rows / tiling.rows);
        const double step = (static_cast<double>(tiling.stage_bytes()) / tiling.depth / target.each.cached_bytes) +
                            (tiling.rows * tiling.all_columns() / problem.instruction->rate);
        by_cycles.emplace(static_cast<double>(ceil_div(blocks, target.nominal_multiprocessors).constant()) * step,
                          tiling);
    }
    std::vector<codegen::kernel_plan::candidate> all;
    for (const auto& [cycles, tiling] : by_cycles)
        all.push_back({tiling.name(), [&target, tiling](codegen::emitter& body) {
                           return mixed_mma_gemm{target, body, tiling}.run();
                       }});
    return all;
}

} // namespace

std::vector<codegen::kernel_plan> plan_mixed_mma_gemm(const chip& target, const codegen::fused_kernel& source) {
    const mixed_operands problem{target, source};
    std::vector<codegen::kernel_plan> plans;
    if (problem.codes.empty() || !is_float(problem.type) || problem.k % piece_depth != 0)
        return plans;
    // With more rows, the mma GEMM's tiles share each decoded weight widely enough.
    for (const int rows : {32, 64, 128}) {
        const expr guard = less_equal(problem.m, rows);
        if (!is_reachable(plans, guard))
            continue;
        const auto candidates = ranked(target, problem, rows);
        plans.push_back({guard, candidates.front().generate, candidates, sizes_for_rows(problem.m, rows)});
    }
    return plans;
}

} // namespace ingot::gpu
