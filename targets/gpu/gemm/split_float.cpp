#include "targets/gpu/gemm/split_float.hpp"

#include "targets/gpu/arch/tma.hpp"
#include "targets/gpu/tile/mma.hpp"

#include <algorithm>

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;

constexpr int dropped_bits = 13;
constexpr double low_scale = 1 << dropped_bits;

/// What the tensor cores take of `x`.
value truncated(const value& x) { return bitcast(bitcast(x, int32_type) & -(1 << dropped_bits), float_type); }
/// A number of which they take the TF32 that is nearest to `x`.
value for_rounding(const value& x) { return bitcast(bitcast(x, int32_type) + (1 << (dropped_bits - 1)), float_type); }
value low_part(const value& x, const value& high) { return for_rounding((x - high) * low_scale); }

// NOLINTNEXTLINE(misc-redundant-expression)
value is_nan(const value& x) { return x != x; }

} // namespace

split_float::split_float(const block& here, const wgmma_problem& problem, const wgmma_tiling& tiling,
                         const kernel::buffer& memory, const expr& warp, coordinates corner)
    : here_(&here), problem_(&problem), tiling_(tiling), warp_(warp), corner_(std::move(corner)),
      low_parts_(memory.at(here.indices().word(warp / warpgroup_warps * (tiling.n * stage_k_bytes))).as(float_type)) {}

/// Both tiles have the same swizzle, so an element keeps its offset.
shared_tile split_float::store_low_parts(const shared_tile& right) const {
    constexpr int lanes = widest_access / 4;
    codegen::index_values& indices = here_->indices();
    const auto meet = [&] {
        here_->target->wgmma->sync_named_barrier(indices.word(1 + warp_ / warpgroup_warps), warpgroup_threads);
    };
    values offsets;
    values parts;
    for (int first = 0; first < tiling_.n * problem_->stage_depth(); first += lanes * warpgroup_threads) {
        offsets.push_back(indices.word(first + here_->thread % warpgroup_threads * lanes));
        const value x = right.data().as(float_type).load(offsets.back(), lanes, {widest_access});
        parts.push_back(low_part(x, truncated(x)));
    }
    // Another warp's products of the last stage may still read the old ones.
    meet();
    for (std::size_t i = 0; i < parts.size(); ++i)
        low_parts_.store(offsets[i], parts[i], {widest_access});
    here_->target->tma->fence_async_proxy(here_->code());
    meet();
    return {low_parts_, shared_layout::for_tma(float_type, tiling_.n, problem_->stage_depth())};
}

tile split_float::multiply(const pipeline::stage& from, const tile& sums) const {
    const matrix_instruction& unit = *here_->target->split_instruction;
    const int depth = problem_->stage_depth();
    const shared_tile right_low = store_low_parts(from[1]);
    const tile left =
        load(*here_, from[0].slice({corner_.row}, {unit.m, depth}), matrix_unit::of(unit).left(unit.m, depth));
    // The left parts are rounded, so that the product which is left out has no bias.
    const auto high_part = [](const value& x) { return truncated(for_rounding(x)); };
    const tile high = left.map(high_part);
    const tile low = left.map([&](const value& x) { return low_part(x, high_part(x)); });

    const tile crossed = wgmma(*here_, high, right_low, wgmma(*here_, low, from[1], sums, false));
    const tile scaled = wgmma_wait(*here_, 0, crossed).map([](const value& x) { return x * (1 / low_scale); });
    return wgmma_wait(*here_, 0, wgmma(*here_, high, from[1], scaled));
}

value split_float::multiply_add(const output_window& window, const coordinates& at, const expr& first_k,
                                const expr& count) const {
    codegen::index_values& indices = here_->indices();
    const int columns = problem_->columns(tiling_);
    const expr row = here_->clamp(window.first.row + at.row, problem_->m);
    const expr column = here_->clamp(window.first.column + at.column % columns, problem_->n);
    const value end = indices.evaluate(min(first_k + count, problem_->k));
    // Nothing changes a NaN, so a tensor full of them costs little.
    return here_->code().loop_while(
        {indices.evaluate(first_k), here_->code().zero(float_type)},
        [&](const values& now) { return (now[0] < end) & !is_nan(now[1]); },
        [&](const values& now) {
            const expr k = indices.bind(now[0], problem_->k);
            const auto element = [&](const tile_source& operand, const expr& own_row) {
                return here_->body->compute(operand.ins, {operand.index(window.batch, own_row, k)});
            };
            value right = element(problem_->right(), column);
            if (problem_->core_count() > 1)
                right = select(indices.test(less(at.column, columns)), right, element(problem_->operands[2], column));
            return values{now[0] + 1, fma(element(problem_->left(), row), right, now[1])};
        })[1];
}

tile split_float::repair(const tile& totals, const output_window& window, const expr& first_step,
                         const expr& steps) const {
    kernel::function& f = here_->code();
    const values sums = totals.in_parts_of(1).parts();
    value probe = f.zero(float_type);
    for (const value& each : sums)
        probe = fma(each, 0, probe);
    const int depth = problem_->stage_depth();
    const layout& fragment = totals.layout().fragment();
    // The sums move through the first register in turn, since a register has no index.
    const auto repair_next = [&](const expr& i, values all) {
        const coordinates at = corner_ + totals.layout().corner(*here_) +
                               coordinates_of(fragment.element, i % fragment.elements()) +
                               coordinates{0, i / fragment.elements() * totals.layout().step().column};
        all[0] = f.branch(
            is_nan(all[0] * 0), [&] { return values{multiply_add(window, at, first_step * depth, steps * depth)}; },
            [&] { return values{all[0]}; })[0];
        std::ranges::rotate(all, all.begin() + 1);
        return all;
    };
    return {totals.layout(),
            f.branch(
                is_nan(probe), [&] { return here_->indices().loop(std::ssize(sums), sums, repair_next); },
                [&] { return sums; })};
}

} // namespace ingot::gpu
