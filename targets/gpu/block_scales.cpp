#include "targets/gpu/block_scales.hpp"

#include "src/ops/scaled_dot.hpp"

#include <algorithm>
#include <map>
#include <numeric>

namespace ingot::gpu {

block_scales::block_scales(const block& here, const tile_corner& corner, int columns, const std::vector<place>& sums)
    : here_(&here), batch_(corner.batch) {
    const auto number_of = [&](instruction_ref scales, bool is_right, const expr& in_tile, const expr& index) {
        const auto found = std::ranges::find_if(lines_, [&](const line& each) {
            return each.scales == scales && each.is_right == is_right && each.in_tile == in_tile;
        });
        if (found != lines_.end())
            return static_cast<std::size_t>(found - lines_.begin());
        lines_.push_back({scales, is_right, in_tile, here.clamp(index, scales->dims().end()[is_right ? -1 : -2])});
        return lines_.size() - 1;
    };
    for (const auto& [core, row, column] : sums) {
        const std::int64_t column_block = core->as<op::scaled_dot>().column_block;
        const std::int64_t run = std::gcd(column_block, columns);
        const expr first = column / run * run;
        const std::size_t left = number_of(core->input(op::scaled_dot::left_scales), false, row, corner.m + row);
        pairs_.emplace_back(
            left, number_of(core->input(op::scaled_dot::right_scales), true, first, (corner.n + first) / column_block));
    }
}

kernel::values block_scales::load(const expr& depth_block) const {
    const expr depth = here_->clamp(depth_block, lines_.front().scales->dims().back());
    kernel::values loaded;
    for (const line& each : lines_) {
        const contraction_operand side{.is_right = each.is_right};
        loaded.push_back(here_->body->compute(each.scales, {side.index(batch_, each.index, depth)}));
    }
    return loaded;
}

kernel::values block_scales::factors(const kernel::values& loaded) const {
    std::map<std::pair<std::size_t, std::size_t>, kernel::value> made;
    kernel::values all;
    for (const auto& pair : pairs_) {
        kernel::value& factor = made[pair];
        if (!factor.defined())
            factor = loaded[pair.first] * loaded[pair.second];
        all.push_back(factor);
    }
    return all;
}

int columns_per_scale(const contraction& product, int columns) {
    const auto* scaled = product.core->get_operator().get_if<op::scaled_dot>();
    return scaled != nullptr ? static_cast<int>(std::gcd(scaled->column_block, columns)) : 0;
}

} // namespace ingot::gpu
