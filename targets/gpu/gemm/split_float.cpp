#include "targets/gpu/gemm/split_float.hpp"

#include "targets/gpu/arch/tma.hpp"
#include "targets/gpu/tile/split_mma.hpp"

#include <algorithm>

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;

// NOLINTNEXTLINE(misc-redundant-expression)
value is_nan(const value& x) { return x != x; }

value multiply_add(const block& here, const gemm_problem& problem, const tensor_index& matrix, const coordinates& at,
                   const expr& is_first_core, const depth_runs& depth) {
    codegen::index_values& indices = here.indices();
    const expr row = here.clamp(at.row, problem.m);
    const expr column = here.clamp(at.column, problem.n);
    const value end = indices.evaluate(min(depth.first + depth.count * depth.stride, problem.k));
    // Nothing changes a NaN, so a tensor full of them costs little.
    return here.code().loop_while(
        {indices.evaluate(depth.first), here.code().zero(float_type)},
        [&](const values& now) { return (now[0] < end) & !is_nan(now[1]); },
        [&](const values& now) {
            const expr k = indices.bind(now[0], problem.k);
            const auto element = [&](const tile_source& operand, const expr& own_row) {
                return here.body->compute(operand.ins, {operand.index(matrix, own_row, k)});
            };
            value right = element(problem.right(), column);
            if (problem.core_count() > 1)
                right = select(indices.test(is_first_core), right, element(problem.operands[2], column));
            // Runs begin at multiples of their length.
            const expr next = k + 1 + less((k + 1) % depth.length, 1) * (depth.stride - depth.length);
            return values{indices.evaluate(next), fma(element(problem.left(), row), right, now[1])};
        })[1];
}

} // namespace

split_float::split_float(const block& here, const wgmma_problem& problem, const wgmma_tiling& tiling,
                         const kernel::buffer& memory, const expr& warp, coordinates corner)
    : here_(&here), problem_(&problem), tiling_(tiling), warp_(warp), corner_(std::move(corner)),
      parts_(memory.at(here.indices().word(warp / warpgroup_warps * (2 * tiling.n * stage_k_bytes))).as(float_type)) {}

/// All three tiles have the same swizzle, so an element keeps its offset.
std::array<shared_tile, 2> split_float::store_parts(const shared_tile& right) const {
    constexpr int lanes = widest_access / 4;
    codegen::index_values& indices = here_->indices();
    const auto meet = [&] {
        here_->target->wgmma->sync_named_barrier(indices.word(1 + warp_ / warpgroup_warps), warpgroup_threads);
    };
    const shared_layout layout = shared_layout::for_tma(float_type, tiling_.n, problem_->stage_depth());
    const std::array<shared_tile, 2> tiles{{{parts_, layout}, {parts_.at(layout.elements()), layout}}};
    std::vector<std::pair<value, value>> loaded;
    for (int first = 0; first < layout.elements(); first += lanes * warpgroup_threads) {
        const value offset = indices.word(first + here_->thread % warpgroup_threads * lanes);
        loaded.emplace_back(offset, right.data().as(float_type).load(offset, lanes, {widest_access}));
    }
    // Another warp's products of the last stage may still read the old ones.
    meet();
    for (const auto& [offset, x] : loaded) {
        const auto [high, low] = scaled_parts(x);
        tiles[0].data().store(offset, high, {widest_access});
        tiles[1].data().store(offset, low, {widest_access});
    }
    here_->target->tma->fence_async_proxy(here_->code());
    meet();
    return tiles;
}

tile split_float::multiply(const pipeline::stage& from, const tile& sums) const {
    const matrix_instruction& unit = *here_->target->split_instruction;
    const int depth = problem_->stage_depth();
    const auto [right_high, right_low] = store_parts(from[1]);
    const tile left =
        load(*here_, from[0].slice({corner_.row}, {unit.m, depth}), matrix_unit::of(unit).left(unit.m, depth));
    const tile high = wgmma_fence(*here_, left.in_parts_of(1).map([](const value& x) { return scaled_parts(x)[0]; }));
    const tile low = left.map([](const value& x) { return scaled_parts(x)[1]; });
    // The small terms come first, while the sums are small too.
    const tile crossed = wgmma(*here_, high, right_low, wgmma(*here_, low, right_high, sums, false));
    return wgmma_wait(*here_, 0, wgmma(*here_, high, right_high, crossed));
}

tile finish_split_sums(const block& here, const gemm_problem& problem, const tile& sums, const output_window& window,
                       const coordinates& corner, const depth_runs& depth) {
    kernel::function& f = here.code();
    const tile_layout& held = sums.layout();
    values results =
        sums.in_parts_of(1).map([](const value& x) { return x * (1 / split_scale / split_scale); }).parts();
    value probe = f.zero(float_type);
    for (const value& each : results)
        probe = fma(each, 0, probe);
    const int columns = held.count().column * held.step().column / problem.core_count();
    // The results move through the first register in turn, since a register has no index.
    const auto repair_next = [&](const expr& i, values all) {
        const expr fragment = i / held.fragment().elements();
        const coordinates own = held.corner(here) +
                                coordinates_of(held.fragment().element, i % held.fragment().elements()) +
                                coordinates{fragment / held.count().column * held.step().row,
                                            fragment % held.count().column * held.step().column};
        const coordinates at = window.first + corner + coordinates{own.row, own.column % columns};
        all[0] = f.branch(
            is_nan(all[0] * 0),
            [&] { return values{multiply_add(here, problem, window.batch, at, less(own.column, columns), depth)}; },
            [&] { return values{all[0]}; })[0];
        std::ranges::rotate(all, all.begin() + 1);
        return all;
    };
    return {held, f.branch(
                      is_nan(probe), [&] { return here.indices().loop(std::ssize(results), results, repair_next); },
                      [&] { return results; })};
}

} // namespace ingot::gpu
