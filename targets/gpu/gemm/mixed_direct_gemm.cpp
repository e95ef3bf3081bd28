// The mixed-input GEMM for chips whose lanes each hold one row of an operand, as AMD's do, and up to 128 rows.
// Only the activations pass through shared memory. A lane loads 32 neighbouring codes of a column one step ahead, and
// decodes them into its part of several instructions' operand; the activations are read in the same order of K.
#include "targets/gpu/gemm/problem.hpp"
#include "targets/gpu/generators.hpp"
#include "targets/gpu/tile/epilogue.hpp"
#include "targets/gpu/tile/mma.hpp"
#include "targets/gpu/tile/pipeline.hpp"

#include <algorithm>
#include <map>

namespace ingot::gpu {
namespace {

using kernel::values;

/// The fragments of weights that share each of the activations. A dual GEMM has one for each core.
constexpr int fragments = 2;
constexpr int lane_depth = 32;
/// A warp's part of a stage.
constexpr int warp_depth = 128;

/// As many instructions along K as give a lane `lane_depth` neighbours.
matrix_unit unit_for(const matrix_instruction& instruction) {
    matrix_unit unit = matrix_unit::of(instruction).along_rows();
    const int held = unit.a.elements();
    for (layout* each : {&unit.a, &unit.b}) {
        *each = each->relabeled(&cell::column, each->own_first(&cell::column, lane_depth / held));
        while (each->elements() < lane_depth)
            each->element.push_back({0, each->elements()});
    }
    unit.k *= lane_depth / held;
    return unit;
}

struct direct_tiling {
    int rows = 0;
    int warp_columns = 0;
    int warps_n = 1;
    int warps_k = 1;
    int stages = 1;

    int warps() const { return warps_n * warps_k; }
    int depth() const { return warps_k * warp_depth; }
    int all_columns() const { return warps_n * warp_columns; }
    int ring_bytes() const { return 2 * stages * rows * depth(); }
    epilogue_plan epilogue(int cores) const {
        return {.means = store_means::split_k,
                .size = {rows, all_columns() / cores},
                .cores = cores,
                .warps = warps(),
                .splits = warps_k};
    }
    std::string name() const { return to_text("mixed_", rows, "x", all_columns(), "x", depth(), "_splits", warps_k); }
};

class mixed_direct_gemm {
public:
    mixed_direct_gemm(const chip& target, codegen::emitter& body, const direct_tiling& tiling)
        : problem_(target, body.source()), tiling_(tiling), unit_(unit_for(*problem_.instruction)),
          plan_(tiling.epilogue(problem_.core_count())), schedule_(target, problem_.grid(plan_.size, 2 * tiling.rows)),
          here_(target, body, tiling.warps() * target.warp_size, schedule_.blocks()),
          split_(here_.warp() / tiling.warps_n),
          first_column_(here_.warp() % tiling.warps_n * (plan_.size.column / tiling.warps_n)) {
        const tile_place place = schedule_.place(here_);
        window_ = problem_.window(place.batch, {place.row * tiling.rows, place.column * plan_.size.column});
    }

    expr run() {
        const std::vector<tile_loader> loaders{
            {here_, problem_.left(), {tiling_.rows, tiling_.depth()}, {here_.threads}, unit_.a}};
        // The epilogue takes the ring's memory.
        const kernel::buffer memory = here_.code().shared(
            uint8_type, std::max(pipeline::bytes_for(loaders, tiling_.stages), plan_.shared_bytes()), 1024);
        pipeline ring{here_, loaders, {tiling_.stages}, memory};
        ring.aim(window_.batch, {window_.first.row});

        tile sums = zeros(here_, unit_.accumulators({tiling_.rows, tiling_.warp_columns}), float_type);
        std::vector<values> codes = load_codes(0);
        ring.start(ring.along_k());
        ring.for_each_stage(ceil_div(problem_.k, tiling_.depth()), {sums, codes}, [&](const pipeline::stage& now) {
            const std::vector<values> own = std::exchange(codes, load_codes(now.step + 1));
            here_.hardware().keep_order(here_.code());
            for (int part = 0; part < warp_depth / unit_.k; ++part) {
                const shared_tile rows =
                    now[0].slice({0, split_ * warp_depth + part * unit_.k}, {tiling_.rows, unit_.k});
                sums = mma(here_, unit_, rows, decode(std::span{own}.subspan(part * fragments)), sums);
                // LLVM would decode and read the operands of all parts first.
                here_.hardware().keep_order(here_.code());
            }
        });

        epilogue results{here_, plan_, sums.layout(), memory};
        results.begin(window_, {0, first_column_}, here_.warp(), split_);
        results.finish(sums);
        return schedule_.blocks();
    }

private:
    const tile_source& weights_of(int fragment) const {
        return problem_.operands[1 + (fragment * problem_.core_count() / fragments)];
    }

    /// By K, and then by fragment. Past the end of K they decode to zeros.
    std::vector<values> load_codes(const expr& step) const {
        const coordinates own = coordinates_of(unit_.b.lane, here_.lane());
        std::vector<values> loaded;
        for (int first = 0; first < warp_depth; first += unit_.k) {
            const expr k = step * tiling_.depth() + split_ * warp_depth + first + own.column;
            for (int fragment = 0; fragment < fragments; ++fragment) {
                const tile_source& from = weights_of(fragment);
                const expr column = window_.first.column + first_column_ + own.row +
                                    fragment % (fragments / problem_.core_count()) * unit_.n;
                const tensor_index at = from.index(window_.batch, here_.clamp(column, problem_.n),
                                                   here_.clamp(k / lane_depth, problem_.k / lane_depth) * lane_depth);
                // After the last step it does not matter what is loaded.
                const expr valid = problem_.k % tiling_.depth() == 0 ? 1 : less(k, problem_.k);
                loaded.push_back(from.codes->load(*here_.body, {at, valid}, lane_depth));
            }
        }
        return loaded;
    }

    tile decode(std::span<const values> loaded) const {
        values columns;
        for (int fragment = 0; fragment < fragments; ++fragment) {
            const dequantizer& decoder = *weights_of(fragment).codes;
            columns.push_back(decoder.in_order(decoder.decode(loaded[fragment], lane_depth)));
        }
        return tile::of_rows(unit_.right(tiling_.warp_columns, unit_.k), columns);
    }

    gemm_problem problem_;
    direct_tiling tiling_;
    matrix_unit unit_;
    epilogue_plan plan_;
    tile_schedule schedule_;
    block here_;
    expr split_;
    /// The warp's, among the block's.
    expr first_column_;
    output_window window_;
};

/// From the fastest on. The busiest multiprocessor is bound by its loads from the cache, or by its products.
std::vector<codegen::kernel_plan::candidate> ranked(const chip& target, const gemm_problem& problem, int rows) {
    std::multimap<double, direct_tiling> by_cycles;
    for (const int tile_rows : {64, 32}) {
        for (const auto& [warps_n, warps_k] : {std::pair{4, 2}, {4, 1}, {2, 4}, {2, 2}, {1, 4}}) {
            // A load straight to LDS needs a stage of its own.
            const direct_tiling tiling{tile_rows, fragments * problem.instruction->n, warps_n, warps_k,
                                       target.lds_load_bytes == widest_access ? 2 : 1};
            if (tile_rows > rows ||
                2 * std::max(tiling.ring_bytes(), tiling.epilogue(problem.core_count()).shared_bytes()) >
                    target.shared_bytes)
                continue;
            const expr blocks = product(problem.batch) *
                                ceil_div(problem.n * problem.core_count(), tiling.all_columns()) * (rows / tile_rows);
            const double step = ((2 * tile_rows + tiling.all_columns() / 2.0) / target.each.cached_bytes) +
                                (tile_rows * tiling.all_columns() / problem.instruction->rate);
            const expr steps =
                ceil_div(blocks, target.nominal_multiprocessors) * ceil_div(problem.k, tiling.depth()) * tiling.depth();
            by_cycles.emplace(static_cast<double>(steps.constant()) * step, tiling);
        }
    }
    std::vector<codegen::kernel_plan::candidate> all;
    for (const auto& [cycles, tiling] : by_cycles)
        all.push_back({tiling.name(), [&target, tiling](codegen::emitter& body) {
                           return mixed_direct_gemm{target, body, tiling}.run();
                       }});
    return all;
}

bool suits(const gemm_problem& problem) {
    const auto is_coded = [](const tile_source& each) { return each.codes && each.codes->bits() <= 4; };
    return problem.instruction != nullptr && problem.instruction->a.held().row == 1 &&
           problem.instruction->b.held().row == 1 && problem.k.is_constant() && problem.n.is_constant() &&
           product(problem.batch).is_constant() && problem.k % lane_depth == 0 && problem.used_matrices == nullptr &&
           problem.left().k_major && bytes_of(problem.type, problem.left().direct_lanes) == widest_access &&
           std::ranges::all_of(std::span{problem.operands}.subspan(1), is_coded);
}

} // namespace

std::vector<codegen::kernel_plan> plan_mixed_direct_gemm(const chip& target, const codegen::fused_kernel& source) {
    const gemm_problem problem{target, source};
    std::vector<codegen::kernel_plan> plans;
    if (!suits(problem) || !source.paddings().empty())
        return plans;
    // With more rows, the mma GEMM's tiles share each decoded weight widely enough.
    for (const int rows : {32, 64, 128}) {
        const expr guard = less_equal(problem.m, rows);
        if (!is_reachable(plans, guard))
            continue;
        const auto candidates = ranked(target, problem, rows);
        plans.push_back({guard, candidates.at(0).generate, candidates, sizes_for_rows(problem.m, rows)});
    }
    return plans;
}

} // namespace ingot::gpu
