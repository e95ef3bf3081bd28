#include "targets/gpu/attention/warp_attention.hpp"

#include "targets/fused/arithmetic.hpp"
#include "targets/kernel/math.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;

fragment_layout transposed(fragment_layout layout) {
    for (std::vector<cell>* steps : {&layout.lane_steps, &layout.element_steps})
        for (cell& step : *steps)
            std::swap(step.row, step.column);
    return layout;
}

} // namespace

attention_unit::attention_unit(const chip& target, element_type type, bool depth_major) {
    const auto found = std::ranges::find(target.matrix_instructions, type, &matrix_instruction::operand);
    is_plain = type == float_type || found == target.matrix_instructions.end();
    instruction = is_plain ? plain_unit(target, type, true, depth_major) : *found;
    is_swapped = std::ranges::all_of(instruction.c.element_steps, [](const cell& step) { return step.column == 0; });
    rows = is_swapped ? instruction.n : instruction.m;
    columns = is_swapped ? instruction.m : instruction.n;
    depth = instruction.k;
    left = is_swapped ? instruction.b : instruction.a;
    right = is_swapped ? instruction.a : instruction.b;
    sums = is_swapped ? transposed(instruction.c) : instruction.c;
}

value attention_unit::multiply(const block& here, const value& left, const value& right, const value& sum) const {
    if (is_plain)
        return multiply_plainly(instruction, fused::widen(left), fused::widen(right), sum);
    return here.hardware().multiply_accumulate(instruction, is_swapped ? right : left, is_swapped ? left : right, sum);
}

bool attention_unit::feeds_itself() const {
    return std::ranges::equal(sums.lane_steps, left.lane_steps, [](const cell& a, const cell& b) {
        return a.row == b.row && (a.column == 0) == (b.column == 0);
    });
}

warp_attention::warp_attention(const block& here, element_type type, const attention_tiling& tile,
                               const kernel::buffer& memory)
    : here_(&here), tile_(tile), memory_(memory), first_(*here.target, type, true), second_(*here.target, type, false),
      scores_(here, first_.sums, {first_.rows, first_.columns}, tile.rows / first_.rows, tile.keys / first_.columns),
      sums_(here, second_.sums, {second_.rows, second_.columns}, tile.rows / second_.rows,
            tile.width / second_.columns),
      first_row_(here.thread / here.target->warp_size % tile.warps_down * tile.rows),
      first_key_(here.thread / here.target->warp_size / tile.warps_down * tile.keys) {}

shared_operand warp_attention::operand(int pitch, bool depth_major) const {
    const auto place = [=](const cell& step) {
        return expr{depth_major ? step.row * pitch + step.column : step.column * pitch + step.row};
    };
    return {memory_, place, depth_major, !first_.is_plain && here_->target->matrix_loads,
            [this](const value& offset) { return tile_.swizzle(offset); }};
}

values warp_attention::load(const shared_operand& from, const fragment_layout& layout, int rows, int count,
                            const expr& origin) const {
    const int together = std::gcd(count, 4);
    values all;
    for (int first = 0; first < count; first += together)
        for (const value& each :
             load_fragments(*here_, from, layout, rows, together, origin + from.place({first * rows, 0})))
            all.push_back(each);
    return all;
}

values warp_attention::load_queries(const expr& step) const {
    return load(operand(tile_.key_pitch, true), first_.left, first_.rows, tile_.rows / first_.rows,
                first_row_ * tile_.key_pitch + step * first_.depth);
}

void warp_attention::hold_queries() {
    constexpr int most_registers = 32;
    const int steps = tile_.depth / first_.depth;
    if (first_.is_plain || steps * tile_.rows / first_.rows * first_.left.elements() / 2 > most_registers)
        return;
    for (int step = 0; step < steps; ++step)
        queries_.push_back(load_queries(step));
}

values warp_attention::multiply(const attention_unit& unit, int steps, const step_loader& left,
                                const step_loader& right, values sums) const {
    const auto one_step = [&](const expr& step, values now) {
        const values a = left(step);
        const values b = right(step);
        for (std::size_t j = 0; j < b.size(); ++j)
            for (std::size_t i = 0; i < a.size(); ++i)
                now[i * b.size() + j] = unit.multiply(*here_, a[i], b[j], now[i * b.size() + j]);
        return now;
    };
    // Multiply-adds take too many instructions to unroll.
    if (unit.is_plain)
        return here_->indices().loop(steps, sums, one_step);
    for (int step = 0; step < steps; ++step)
        sums = one_step(step, std::move(sums));
    return sums;
}

values warp_attention::products(const expr& stage) const {
    const auto queries = [&](const expr& step) {
        return queries_.empty() ? load_queries(step) : queries_[static_cast<std::size_t>(step.constant())];
    };
    const auto keys = [&](const expr& step) {
        return load(operand(tile_.key_pitch, true), first_.right, first_.columns, tile_.keys / first_.columns,
                    tile_.first_stage + stage * tile_.stage_size + first_key_ * tile_.key_pitch + step * first_.depth);
    };
    return scores_.to_rows(
        multiply(first_, tile_.depth / first_.depth, queries, keys, scores_.to_fragments(scores_.zero_rows())));
}

/// A lane's columns, in their order, are the depth of its operand.
values warp_attention::as_left_operands(const values& weights, int step) const {
    const std::vector<cell>& steps = second_.left.element_steps;
    const int rows_in_unit = 1 << std::ranges::count_if(steps, [](const cell& each) { return each.row != 0; });
    const int columns_in_unit = second_.left.elements() / rows_in_unit;
    std::vector<cell> numbers;
    cell next{1, 1};
    for (const cell& each : steps)
        numbers.push_back(each.row != 0 ? cell{std::exchange(next.row, 2 * next.row), 0}
                                        : cell{0, std::exchange(next.column, 2 * next.column)});
    values fragments;
    for (int unit = 0; unit < tile_.rows / second_.rows; ++unit) {
        values elements;
        for (int element = 0; element < second_.left.elements(); ++element) {
            const cell at = cell_of(numbers, element);
            elements.push_back(extract(weights[unit * rows_in_unit + at.row], step * columns_in_unit + at.column));
        }
        fragments.push_back(kernel::convert(concat(elements), memory_.type()));
    }
    return fragments;
}

/// The values must come in the order of the keys in `as_left_operands`.
fragment_layout warp_attention::value_layout() const {
    fragment_layout layout = second_.right;
    if (tile_.weight_pitch != 0)
        return layout;
    for (std::size_t bit = 0; bit < layout.lane_steps.size(); ++bit)
        layout.lane_steps[bit].column = first_.sums.lane_steps[bit].column;
    std::size_t number = 1;
    for (cell& step : layout.element_steps)
        if (step.column != 0)
            step.column = scores_.columns()[std::exchange(number, 2 * number)];
    return layout;
}

values warp_attention::add_values(const expr& stage, const values& weights, const values& sums) const {
    step_loader left = [&](const expr& step) { return as_left_operands(weights, static_cast<int>(step.constant())); };
    if (tile_.weight_pitch != 0) {
        const expr own =
            tile_.first_weight + here_->thread / here_->target->warp_size * tile_.rows * tile_.weight_pitch;
        for (std::size_t r = 0; r < weights.size(); ++r) {
            const expr row = own + (scores_.first_row() + scores_.rows()[r]) * tile_.weight_pitch;
            const value narrow = kernel::convert(weights[r], memory_.type());
            for (int i = 0; i < narrow.lanes(); ++i)
                memory_.store(here_->indices().evaluate(row + scores_.first_column() + scores_.columns()[i]),
                              extract(narrow, i));
        }
        here_->barrier();
        left = [this, own](const expr& step) {
            return load(operand(tile_.weight_pitch, true), second_.left, second_.rows, tile_.rows / second_.rows,
                        own + step * second_.depth);
        };
    }
    const expr first_value = tile_.first_stage + stage * tile_.stage_size + tile_.block_keys() * tile_.key_pitch;
    const auto right = [&](const expr& step) {
        return load(operand(tile_.value_pitch, false), value_layout(), second_.columns, tile_.width / second_.columns,
                    first_value + (first_key_ + step * second_.depth) * tile_.value_pitch);
    };
    return sums_.to_rows(multiply(second_, tile_.keys / second_.depth, left, right, sums_.to_fragments(sums)));
}

} // namespace ingot::gpu
