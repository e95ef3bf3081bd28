#include "targets/gpu/gemm/block_scales.hpp"

#include "src/ops/products/scaled_dot.hpp"

#include <algorithm>
#include <numeric>

namespace ingot::gpu {

int columns_per_scale(const gemm_problem& problem, int columns) {
    const auto* scaled = problem.cores[0]->get_operator().get_if<op::scaled_dot>();
    return scaled != nullptr ? static_cast<int>(std::gcd(scaled->column_block, columns)) : 0;
}

block_scales::block_scales(const block& here, std::span<const instruction_ref> cores, const tile_layout& accumulators,
                           const output_window& window, int columns, const coordinates& corner)
    : here_(&here), layout_(accumulators), batch_(window.batch) {
    const auto number_of = [&](instruction_ref scales, bool is_right, const expr& index) {
        const line wanted{scales, is_right, here.clamp(index, scales->dims().end()[is_right ? -1 : -2])};
        if (std::ranges::count(lines_, wanted) == 0)
            lines_.push_back(wanted);
        return static_cast<std::size_t>(std::ranges::find(lines_, wanted) - lines_.begin());
    };
    const int width = layout_.count().column * layout_.step().column / static_cast<int>(cores.size());
    for (const cell& at : layout_.cells()) {
        instruction_ref core = cores[at.column / width];
        const std::int64_t column_block = core->as<op::scaled_dot>().column_block;
        const std::int64_t run = std::gcd(column_block, columns);
        const expr column = window.first.column + (corner.column + at.column % width) / run * run;
        const std::size_t left =
            number_of(core->input(op::scaled_dot::left_scales), false, window.first.row + corner.row + at.row);
        pairs_.emplace_back(left, number_of(core->input(op::scaled_dot::right_scales), true, column / column_block));
    }
}

kernel::values block_scales::load(const expr& k) const {
    const expr number = here_->clamp(k / op::scaled_dot::depth_block, lines_.front().scales->dims().back());
    kernel::values loaded;
    for (const line& each : lines_) {
        tensor_index at = batch_;
        at.insert(at.end(), {each.is_right ? number : each.index, each.is_right ? each.index : number});
        loaded.push_back(here_->body->compute(each.scales, {at}));
    }
    return loaded;
}

tile block_scales::factors(const kernel::values& loaded) const {
    kernel::values all;
    for (const auto& [left, right] : pairs_)
        all.push_back(loaded[left] * loaded[right]);
    return {layout_, all};
}

} // namespace ingot::gpu
