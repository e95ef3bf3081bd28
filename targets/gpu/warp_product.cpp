#include "targets/gpu/warp_product.hpp"

#include "targets/fused/arithmetic.hpp"
#include "targets/gpu/fragments.hpp"

#include <algorithm>

namespace ingot::gpu {

using kernel::value;
using kernel::values;

const matrix_instruction* find_matrix_instruction(const chip& target, const contraction& product) {
    const element_type type = product.left.ins->type();
    const auto found = std::ranges::find(target.matrix_instructions, type, &matrix_instruction::operand);
    const bool has_its_sums = compute_type(product.core->type()) == (is_float(type) ? float_type : int32_type);
    return found != target.matrix_instructions.end() && has_its_sums ? &*found : nullptr;
}

matrix_instruction warp_unit(const chip& target, const contraction& product) {
    if (const matrix_instruction* instruction = find_matrix_instruction(target, product))
        return *instruction;
    return plain_unit(target, product.left.ins->type(), product.left.depth_major, product.right.depth_major);
}

warp_product::warp_product(const block& here, const contraction& product, const tiling& tile)
    : here_(&here), tile_(tile), unit_(warp_unit(*here.target, product)),
      has_instruction_(find_matrix_instruction(*here.target, product) != nullptr),
      sum_type_(compute_type(product.core->type())), units_m_(tile.m / tile.warps_m / unit_.m),
      units_n_(tile.n / tile.warps_n / unit_.n), lane_(here.thread % here.target->warp_size) {
    const std::vector<expr> warps{tile.warps_k, tile.warps_m, tile.warps_n};
    const tensor_index warp = delinearize(here.thread / here.target->warp_size, warps);
    warp_k_ = warp[0];
    first_m_ = warp[1] * (tile.m / tile.warps_m);
    first_n_ = warp[2] * (tile.n / tile.warps_n);
}

values warp_product::zero_sums() const {
    return values(static_cast<std::size_t>(units_m_) * units_n_, here_->code().zero(sum_type_, unit_.c.elements()));
}

values warp_product::load_fragments(const operand_pipe& from, const fragment_layout& layout, int rows, int count,
                                    const expr& origin) const {
    const auto place = [&](const cell& step) { return from.offset(0, step.row, step.column); };
    // A matrix load can transpose only elements of 16 bits.
    const bool by_matrices =
        has_instruction_ && here_->target->matrix_loads && (size_of(unit_.operand) == 2 || from.is_depth_major());
    return gpu::load_fragments(*here_, {from.ring(), place, from.is_depth_major(), by_matrices}, layout, rows, count,
                               origin);
}

values warp_product::load(const operand_pipe& left, const operand_pipe& right, const expr& stage, int step) const {
    const expr depth = (warp_k_ * steps() + step) * unit_.k;
    values fragments = load_fragments(left, unit_.a, unit_.m, units_m_, left.offset(stage, first_m_, depth));
    const values more = load_fragments(right, unit_.b, unit_.n, units_n_, right.offset(stage, first_n_, depth));
    fragments.insert(fragments.end(), more.begin(), more.end());
    return fragments;
}

values warp_product::multiply(const values& fragments, values sums) const {
    values operands = fragments;
    if (!has_instruction_)
        std::ranges::transform(operands, operands.begin(),
                               [&](const value& x) { return cast(fused::widen(x), sum_type_); });
    for (int i = 0; i < units_m_; ++i) {
        for (int turn = 0; turn < units_n_; ++turn) {
            // Going back and forth lets each instruction share an operand with the one before.
            const int j = i % 2 == 0 ? turn : units_n_ - 1 - turn;
            const value& a = operands[i];
            const value& b = operands[units_m_ + j];
            value& c = sums[i * units_n_ + j];
            c = has_instruction_ ? here_->hardware().multiply_accumulate(unit_, a, b, c)
                                 : multiply_plainly(unit_, a, b, c);
        }
    }
    return sums;
}

block_scales warp_product::scales_for(instruction_ref core, const tile_corner& corner) const {
    const expr row = first_m_ + offset_of(unit_.c.lane_steps, lane_, [](const cell& step) { return step.row; });
    const expr column = first_n_ + offset_of(unit_.c.lane_steps, lane_, [](const cell& step) { return step.column; });
    std::vector<block_scales::place> places;
    for (int unit = 0; unit < units_m_ * units_n_; ++unit) {
        for (int i = 0; i < unit_.c.elements(); ++i) {
            const cell own = cell_of(unit_.c.element_steps, i);
            places.push_back(
                {core, row + unit / units_n_ * unit_.m + own.row, column + unit % units_n_ * unit_.n + own.column});
        }
    }
    return {*here_, corner, tile_.n, places};
}

values warp_product::add_scaled(values totals, const values& sums, const values& factors) const {
    for (std::size_t unit = 0; unit < totals.size(); ++unit) {
        const auto first = factors.begin() + static_cast<std::ptrdiff_t>(unit) * unit_.c.elements();
        totals[unit] = fma(sums[unit], kernel::concat({first, first + unit_.c.elements()}), totals[unit]);
    }
    return totals;
}

void warp_product::store(const values& sums, const kernel::buffer& to) const {
    const int pitch = sum_matrix(tile_).pitch;
    const auto place = [&](const cell& step) { return expr{step.row * pitch + step.column}; };
    const int size = static_cast<int>(size_of(sum_type_));
    const int run = run_length(unit_.c, widest_access / size, place);
    const expr own = (warp_k_ * tile_.m + first_m_) * pitch + first_n_ + offset_of(unit_.c.lane_steps, lane_, place);
    for (int unit = 0; unit < units_m_ * units_n_; ++unit) {
        const expr corner = own + place({unit / units_n_ * unit_.m, unit % units_n_ * unit_.n});
        for (int first = 0; first < unit_.c.elements(); first += run)
            to.store(here_->indices().evaluate(corner + place(cell_of(unit_.c.element_steps, first))),
                     slice(sums[unit], first, run), {run * size});
    }
}

} // namespace ingot::gpu
