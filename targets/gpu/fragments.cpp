#include "targets/gpu/fragments.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;

constexpr int plain_side = 4;

/// The lane's element that is at a cell.
int element_at(const fragment_layout& layout, int row, int column) {
    int element = 0;
    while (cell_of(layout.element_steps, element).row != row || cell_of(layout.element_steps, element).column != column)
        ++element;
    return element;
}

/// An operand of the plain unit: 4 rows by 4 of k for each lane, with `bits` of the lane's number from `first_bit` on
/// choosing the rows. Its rows are neighbours where memory runs along them, and interleaved with the other lanes'
/// where it runs along k; either way a lane loads whole vectors, from other banks than its neighbours.
fragment_layout plain_operand(int lane_bits, int first_bit, int bits, bool depth_major) {
    fragment_layout layout{.lane_steps = std::vector<cell>(lane_bits)};
    for (int bit = 0; bit < bits; ++bit)
        layout.lane_steps[first_bit + bit].row = (depth_major ? 1 : plain_side) << bit;
    if (depth_major)
        layout.element_steps = {{0, 1}, {0, 2}, {1 << bits, 0}, {2 << bits, 0}};
    else
        layout.element_steps = {{1, 0}, {2, 0}, {0, 1}, {0, 2}};
    return layout;
}

} // namespace

cell cell_of(std::span<const cell> steps, int number) {
    cell sum;
    for (std::size_t bit = 0; bit < steps.size(); ++bit) {
        sum.row += (number >> bit & 1) * steps[bit].row;
        sum.column += (number >> bit & 1) * steps[bit].column;
    }
    return sum;
}

expr offset_of(std::span<const cell> steps, const expr& number, const cell_placer& place) {
    expr sum = 0;
    for (std::size_t bit = 0; bit < steps.size(); ++bit)
        sum = sum + number / (1 << bit) % 2 * place(steps[bit]);
    return recombine(sum);
}

int run_length(const fragment_layout& layout, int most, const cell_placer& place) {
    int run = 1;
    for (const cell& step : layout.element_steps) {
        if (run == most || place(step) != run)
            break;
        run *= 2;
    }
    return run;
}

matrix_instruction plain_unit(const chip& target, element_type operand, bool left_depth_major, bool right_depth_major) {
    constexpr int n_bits = 3;
    const int lane_bits = std::countr_zero(static_cast<unsigned>(target.warp_size));
    matrix_instruction unit{.operand = operand,
                            .m = plain_side << (lane_bits - n_bits),
                            .n = plain_side << n_bits,
                            .k = plain_side,
                            .a = plain_operand(lane_bits, n_bits, lane_bits - n_bits, left_depth_major),
                            .b = plain_operand(lane_bits, 0, n_bits, right_depth_major)};
    for (int bit = 0; bit < lane_bits; ++bit)
        unit.c.lane_steps.push_back({unit.a.lane_steps[bit].row, unit.b.lane_steps[bit].row});
    for (const cell& step : unit.b.element_steps)
        if (step.row != 0)
            unit.c.element_steps.push_back({0, step.row});
    std::ranges::copy_if(unit.a.element_steps, std::back_inserter(unit.c.element_steps),
                         [](const cell& step) { return step.row != 0; });
    return unit;
}

value multiply_plainly(const matrix_instruction& unit, const value& a, const value& b, const value& c) {
    values rows;
    for (int first = 0; first < c.lanes(); first += plain_side) {
        value row = slice(c, first, plain_side);
        for (int k = 0; k < unit.k; ++k) {
            std::vector<int> columns;
            for (int i = 0; i < plain_side; ++i)
                columns.push_back(element_at(unit.b, cell_of(unit.c.element_steps, i).column, k));
            const value left = extract(a, element_at(unit.a, cell_of(unit.c.element_steps, first).row, k));
            row = fma(left, kernel::shuffle(b, b, columns), row);
        }
        rows.push_back(row);
    }
    return concat(rows);
}

values load_fragments(const block& here, const shared_operand& from, const fragment_layout& layout, int rows, int count,
                      const expr& origin) {
    // All fragments together are one layout with more elements.
    std::vector<cell> steps = layout.element_steps;
    for (int more = 1; more < count; more *= 2)
        steps.push_back({more * rows, 0});
    const int size = static_cast<int>(size_of(from.data.type()));
    const expr lane = here.thread % here.target->warp_size;

    const int per_word = std::max(4 / size, 1);
    const int run = from.by_matrices ? std::min(4 * per_word, layout.elements() * count)
                                     : run_length(layout, widest_access / size, from.place);
    expr own = origin;
    if (from.by_matrices) {
        // Each word of a lane's elements is in one 8x8 matrix, and each lane names one line of one of them.
        const auto matrices = std::span{steps}.subspan(std::countr_zero(static_cast<unsigned>(per_word)),
                                                       std::countr_zero(static_cast<unsigned>(run / per_word)));
        own = own + lane % 8 * from.place(from.depth_major ? cell{1, 0} : cell{0, 1}) +
              offset_of(matrices, lane / 8, from.place);
    } else {
        own = own + offset_of(layout.lane_steps, lane, from.place);
    }

    values parts;
    values fragments;
    for (int first = 0; first < layout.elements() * count; first += run) {
        const value plain = here.indices().evaluate(own + from.place(cell_of(steps, first)));
        const value offset = from.swizzle ? from.swizzle(plain) : plain;
        parts.push_back(from.by_matrices
                            ? here.hardware().load_matrices(from.data.at(offset), run / per_word, !from.depth_major)
                            : from.data.load(offset, run, {run * size}));
        if (std::ssize(parts) * run < layout.elements())
            continue;
        const value joined = concat(std::exchange(parts, {}));
        for (int start = 0; start < joined.lanes(); start += layout.elements())
            fragments.push_back(slice(joined, start, layout.elements()));
    }
    return fragments;
}

} // namespace ingot::gpu
