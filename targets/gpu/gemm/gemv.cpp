// A product with few rows is bound by the speed at which its right operand, the weights, streams in. Each weight is
// needed once, so it goes from memory straight to a register. A few warps take a few columns together, and split K.
//
// The weights take the place of a matrix instruction's left operand, and the rows that of its right. A sum does not
// depend on the order of K, nor on which column is which, so a lane loads whole vectors wherever they lie, and calls
// them its part of a tile.
#include "targets/gpu/gemm/block_scales.hpp"
#include "targets/gpu/gemm/gemv_tiling.hpp"
#include "targets/gpu/gemm/inline_sums.hpp"
#include "targets/gpu/generators.hpp"
#include "targets/gpu/tile/loop_state.hpp"
#include "targets/gpu/tile/mma.hpp"
#include "targets/kernel/overlap.hpp"

#include <algorithm>

namespace ingot::gpu {
namespace {

using codegen::index_values;
using kernel::value;
using kernel::values;

/// Without an instruction, each lane multiplies one row by one column.
matrix_unit unit_for(const gemm_problem& problem, const gemv_tiling& tiling) {
    if (tiling.instruction != nullptr)
        return matrix_unit::of(*tiling.instruction).swapped();
    layout line;
    for (int k = 1; k < tiling.depth; k *= 2)
        line.element.push_back({0, k});
    return {{problem.type, 1, 1, tiling.depth, line, line, {}}};
}

class gemv {
public:
    gemv(const chip& target, codegen::emitter& body, gemv_tiling tiling)
        : problem_(target, body.source()), tiling_(std::move(tiling)), unit_(unit_for(problem_, tiling_)),
          schedule_(target, {problem_.batch, 1, ceil_div(problem_.n, tiling_.block_columns())}),
          here_(target, body, tiling_.warps_n * tiling_.warps_k * target.warp_size, schedule_.blocks()),
          split_(here_.warp() % tiling_.warps_k),
          first_column_(here_.warp() / tiling_.warps_k * tiling_.warp_columns()),
          own_(coordinates_of(tiling_.lanes, here_.lane())),
          unit_rows_(unit_.instruction != nullptr ? unit_.m / tiling_.parts : 1),
          layout_(unit_.c, {unit_.m, unit_.n},
                  {((tiling_.rows - 1) / unit_rows_) + 1, tiling_.columns / unit_.b.held().row}) {
        const tile_place place = schedule_.place(here_);
        window_ = problem_.window(place.batch, {0, place.column * tiling_.block_columns()});
    }

    expr run() {
        const expr turns = ceil_div(problem_.k, tiling_.together * tiling_.warps_k * tiling_.warp_depth());
        // The first weights are on their way before anything is read that the kernel before this one may write.
        kernel::keep_loads_early(here_.code());
        std::vector<values> weights = load_weights(0);
        const output_region region{window_, {tiling_.rows, tiling_.block_columns()}, here_.thread, here_.threads, 1};
        const std::vector<output_vector> outputs = vectors_of(here_, region, 0, count_vectors(here_, region));
        start_loads(here_, outputs);
        supply_inline_sums(here_);

        std::vector<tile> accumulators(problem_.cores.size(), zeros(here_, layout_, problem_.accumulator_type));
        loop(here_, turns - 1, {accumulators, weights}, [&](const expr& turn) {
            const turn_inputs inputs = load_inputs(turn);
            multiply(inputs, std::exchange(weights, load_weights(turn + 1)), accumulators);
        });
        multiply(load_inputs(turns - 1), weights, accumulators);

        const kernel::buffer partial =
            here_.code().shared(problem_.accumulator_type, problem_.core_count() * tiling_.warps_k * tiling_.rows *
                                                               tiling_.block_columns() * tiling_.parts);
        for (int core = 0; core < problem_.core_count(); ++core)
            share(partial, core, accumulators[core]);
        here_.barrier();
        for (const output_vector& each : outputs)
            here_.when(each.is_inside, [&] {
                write(here_, std::vector{each}, [&](const output_vector& where) { define(partial, where); });
            });
        return schedule_.blocks() * min(problem_.m, 1);
    }

private:
    struct turn_inputs {
        /// For each of a turn's tiles, vectors along K.
        std::vector<values> rows;
        /// For a `scaled_dot`, whose tiles each lie within a block and take multiply-adds: by tile and then by core.
        std::vector<tile> factors;
    };

    /// Where this lane's part of one of a turn's tiles begins.
    expr first_k(const expr& turn, int number) const {
        return ((turn * tiling_.warps_k + split_) * tiling_.together + number) * tiling_.warp_depth() +
               own_.column * tiling_.depth;
    }

    expr own_column() const { return first_column_ + own_.row * tiling_.columns; }

    /// Zeros past the end of K.
    value fetch(const tile_source& from, const expr& row, const expr& k, const expr& valid, int lanes) const {
        const value x = splat(here_.body->compute_stored(from.ins, {from.index(window_.batch, row, k), valid}), lanes);
        return proved(valid) ? x : select(here_.indices().test(valid), x, here_.code().zero(x.type(), lanes));
    }

    /// By tile and then by core: what a lane's weights are made of.
    std::vector<values> load_weights(const expr& turn) const {
        const expr column = window_.first.column + own_column();
        std::vector<values> all;
        for (int number = 0; number < tiling_.together * problem_.core_count(); ++number) {
            const tile_source& from = problem_.operands[1 + (number % problem_.core_count())];
            const expr k = first_k(turn, number / problem_.core_count());
            const expr valid = less(k, problem_.k);
            values& lines = all.emplace_back();
            for (int i = 0; i < (problem_.right().k_major ? tiling_.columns : tiling_.depth); ++i) {
                const expr own = min(column + i, problem_.n - 1);
                if (!problem_.right().k_major)
                    lines.push_back(
                        fetch(from,
                              min(column / tiling_.columns, problem_.n / tiling_.columns - 1) * tiling_.columns +
                                  index_values::lane(tiling_.columns),
                              k + i, valid, tiling_.columns));
                else if (from.codes)
                    std::ranges::copy(
                        from.codes->load(*here_.body, {from.index(window_.batch, own, k), valid}, tiling_.depth),
                        std::back_inserter(lines));
                else
                    lines.push_back(fetch(from, own, k + index_values::lane(tiling_.depth), valid, tiling_.depth));
            }
        }
        return all;
    }

    turn_inputs load_inputs(const expr& turn) const {
        const expr own = coordinates_of(unit_.a.lane, here_.lane()).row / tiling_.parts;
        turn_inputs inputs;
        for (int number = 0; number < tiling_.together; ++number) {
            const expr k = first_k(turn, number);
            values& rows = inputs.rows.emplace_back();
            for (int i = 0; i < layout_.count().row; ++i)
                rows.push_back(fetch(problem_.left(), min(i * unit_rows_ + own, problem_.m - 1),
                                     k + index_values::lane(tiling_.depth), less(k, problem_.k), tiling_.depth));
            for (std::size_t core = 0; core < problem_.cores.size() && columns_per_scale(problem_, 1) != 0; ++core) {
                const block_scales scales{here_,
                                          std::span{problem_.cores}.subspan(core, 1),
                                          layout_,
                                          window_,
                                          tiling_.block_columns(),
                                          {0, own_column()}};
                inputs.factors.push_back(scales.factors(scales.load(k)));
            }
        }
        return inputs;
    }

    /// From one vector along K for each of the lane's rows.
    tile as_operand(const layout& fragment, const values& lines) const {
        const cell held = fragment.held();
        return tile::of_rows(
            {fragment.compact(), held, {static_cast<int>(lines.size()) / held.row, tiling_.depth / held.column}},
            lines);
    }

    /// One vector along K for each of the lane's columns.
    values columns_of(const tile_source& from, const values& loaded) const {
        values columns;
        for (int i = 0; i < tiling_.columns; ++i) {
            values elements;
            for (int k = 0; k < tiling_.depth && !problem_.right().k_major; ++k)
                elements.push_back(extract(loaded[k], i));
            columns.push_back(
                !elements.empty() ? concat(elements)
                : from.codes
                    ? from.codes->decode(std::span{loaded}.subspan(i * dequantizer::loaded_values), tiling_.depth)
                    : loaded[i]);
        }
        return columns;
    }

    void multiply(const turn_inputs& inputs, const std::vector<values>& weights,
                  std::vector<tile>& accumulators) const {
        for (std::size_t number = 0; number < weights.size(); ++number) {
            const tile_source& from = problem_.operands[1 + (number % accumulators.size())];
            tile rows = as_operand(unit_.a, inputs.rows[number / accumulators.size()]);
            if (from.codes && problem_.right().k_major)
                rows = rows.map([&](const value& row) { return from.codes->reorder(row); });
            const tile columns = as_operand(unit_.b, columns_of(from, weights[number]));
            tile& sums = accumulators[number % accumulators.size()];
            sums = inputs.factors.empty() ? mma(here_, unit_, rows, columns, sums)
                                          : fma(mma(here_, unit_, rows, columns, zeros(here_, layout_, sums.type())),
                                                inputs.factors[number], sums);
        }
    }

    value place_of(int core, const expr& split, const coordinates& at, const expr& part) const {
        return here_.indices().evaluate(
            (((core * tiling_.warps_k + split) * tiling_.rows + at.row) * tiling_.block_columns() + at.column) *
                tiling_.parts +
            part);
    }

    void share(const kernel::buffer& partial, int core, const tile& accumulators) const {
        const int lane_columns = count_along(unit_.b.lane, &cell::row);
        for (const cell& at : layout_.cells()) {
            const value x = accumulators.pick({&at, 1});
            if (unit_.instruction == nullptr) {
                partial.store(place_of(core, split_, {at.row, own_column() + at.column}, own_.column), x);
                continue;
            }
            const auto [m, n] = layout_.corner(here_) + cell{at.row % unit_.m, at.column % unit_.n};
            const coordinates own{at.row / unit_.m * unit_rows_ + m / tiling_.parts,
                                  first_column_ + n % lane_columns / tiling_.parts * tiling_.columns +
                                      at.column / unit_.n * unit_.b.held().row + n / lane_columns};
            here_.when(both(less(own.row, tiling_.rows), equal(m % tiling_.parts, n % tiling_.parts)),
                       [&] { partial.store(place_of(core, split_, own, n % tiling_.parts), x); });
        }
    }

    void define(const kernel::buffer& partial, const output_vector& where) const {
        const kernel::access aligned{std::min(bytes_of(partial.type(), tiling_.parts), widest_access)};
        for (int core = 0; core < problem_.core_count(); ++core) {
            value total = partial.load(place_of(core, 0, where.in_tile, 0), tiling_.parts, aligned);
            for (int split = 1; split < tiling_.warps_k; ++split)
                total = total + partial.load(place_of(core, split, where.in_tile, 0), tiling_.parts, aligned);
            for (int half = tiling_.parts / 2; half > 0; half /= 2)
                total = slice(total, 0, half) + slice(total, half, half);
            here_.body->define(problem_.cores[core], where.at, total);
        }
    }

    gemm_problem problem_;
    gemv_tiling tiling_;
    matrix_unit unit_;
    tile_schedule schedule_;
    block here_;
    expr split_;
    /// The warp's, among the block's.
    expr first_column_;
    /// The lane's place among the warp's tiles of weights.
    coordinates own_;
    /// Of the result, in one unit.
    int unit_rows_;
    tile_layout layout_;
    output_window window_;
};

} // namespace

std::vector<codegen::kernel_plan> plan_gemv(const chip& target, const codegen::fused_kernel& source,
                                            bool has_mixed_gemm) {
    const gemm_problem problem{target, source};
    std::vector<codegen::kernel_plan> plans;
    for (const gemv_tiling& tiling : gemv_tilings(target, problem, has_mixed_gemm))
        plans.push_back({less_equal(problem.m, tiling.rows),
                         [&target, tiling](codegen::emitter& body) { return gemv{target, body, tiling}.run(); }});
    return plans;
}

} // namespace ingot::gpu
