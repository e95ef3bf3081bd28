#include "targets/gpu/tile/mma.hpp"

#include "targets/codegen/arithmetic.hpp"
#include "targets/gpu/arch/wgmma.hpp"
#include "targets/gpu/tile/loop_state.hpp"
#include "targets/gpu/tile/split_mma.hpp"

#include <algorithm>
#include <bit>

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;

constexpr int fma_side = 4;

/// `bits` of the lane's number, from `first_bit` on, choose the rows. Those are neighbours where memory runs along
/// them, and interleaved with the other lanes' where it runs along K.
layout fma_operand(int lane_bits, int first_bit, int bits, bool k_major) {
    layout result{.lane = std::vector<cell>(lane_bits)};
    for (int bit = 0; bit < bits; ++bit)
        result.lane[first_bit + bit].row = (k_major ? 1 : fma_side) << bit;
    result.element = k_major ? std::vector<cell>{{0, 1}, {0, 2}, {1 << bits, 0}, {2 << bits, 0}}
                             : std::vector<cell>{{1, 0}, {2, 0}, {0, 1}, {0, 2}};
    return result;
}

int element_at(const layout& fragment, const cell& at) {
    int element = 0;
    while (cell_of(fragment.element, element) != at)
        ++element;
    return element;
}

/// A fragment of such a unit has its rows one after another.
value multiply_add(const matrix_unit& unit, const value& a, const value& b, const value& c) {
    const int width = unit.c.held().column;
    values rows;
    for (int first = 0; first < c.lanes(); first += width) {
        value row = slice(c, first, width);
        for (int k = 0; k < unit.k; ++k) {
            std::vector<int> columns;
            for (int i = 0; i < width; ++i)
                columns.push_back(element_at(unit.b, {cell_of(unit.c.element, i).column, k}));
            const value left = extract(a, element_at(unit.a, {cell_of(unit.c.element, first).row, k}));
            row = fma(left, kernel::shuffle(b, b, columns), row);
        }
        rows.push_back(row);
    }
    return concat(rows);
}

/// The same by dot products, each of which takes 4 bytes along K.
value add_dots(const block& here, const matrix_unit& unit, const value& a, const value& b, const value& c) {
    const int depth = 4 / bytes_of(unit.operand);
    const auto word = [&](const value& x, const layout& fragment, int row, int first) {
        std::vector<int> elements;
        for (int k = first; k < first + depth; ++k)
            elements.push_back(element_at(fragment, {row, k}));
        return kernel::shuffle(x, x, elements);
    };
    values sums;
    for (int i = 0; i < c.lanes(); ++i) {
        const auto [row, column] = cell_of(unit.c.element, i);
        sums.push_back(extract(c, i));
        for (int k = 0; k < unit.k; k += depth)
            sums.back() = here.hardware().dot(word(a, unit.a, row, k), word(b, unit.b, column, k), sums.back());
    }
    return concat(sums);
}

/// The operands are one instruction deep.
tile multiply_once(const block& here, const matrix_unit& unit, tile a, tile b, const tile& c) {
    for (tile* each : {&a, &b})
        if (unit.is_tf32)
            *each = ready_for_tf32(*each);
        else if (unit.instruction == nullptr && !unit.has_dots)
            *each = each->map([&](const value& x) { return cast(codegen::widen(x), c.type()); });
    values results = c.parts();
    const auto [down, across] = c.layout().count();
    for (int j = 0; j < across; ++j) {
        for (int turn = 0; turn < down; ++turn) {
            // Going back and forth lets each instruction share an operand with the one before.
            const int i = j % 2 == 0 ? turn : down - 1 - turn;
            const value& left = a.parts()[i];
            const value& right = b.parts()[j];
            value& sum = results[(i * across) + j];
            if (unit.instruction != nullptr)
                sum = here.hardware().multiply_accumulate(*unit.instruction, unit.is_swapped ? right : left,
                                                          unit.is_swapped ? left : right, sum);
            else
                sum = unit.has_dots ? add_dots(here, unit, left, right, sum) : multiply_add(unit, left, right, sum);
        }
    }
    return c.with_parts(results);
}

/// The operands are one fragment deep.
tile multiply(const block& here, const matrix_unit& unit, const tile& a, const tile& b, tile c) {
    const int issues = unit.instruction != nullptr ? unit.k / unit.instruction->k : 1;
    if (issues == 1)
        return multiply_once(here, unit, a, b, c);
    for (int issue = 0; issue < issues; ++issue) {
        const auto part = [&](const value& x) { return slice(x, issue * x.lanes() / issues, x.lanes() / issues); };
        c = multiply_once(here, unit, a.map(part), b.map(part), c);
    }
    return c;
}

wgmma_operand operand_at(const block& here, const shared_tile& x) {
    const shared_layout& layout = x.layout();
    const auto [line, along] = x.in_memory({});
    return {x.data().at(here.indices().evaluate(layout.plain_offset(line, along))), layout.lines,
            bytes_of(layout.type, layout.panel), !x.is_transposed()};
}

} // namespace

const matrix_instruction* find_matrix_instruction(const chip& target, element_type operand) {
    const auto found = std::ranges::find(target.matrix_instructions, operand, &matrix_instruction::operand);
    return found == target.matrix_instructions.end() ? nullptr : &*found;
}

matrix_unit matrix_unit::of_fmas(const chip& target, element_type operand, bool left_k_major, bool right_k_major) {
    constexpr int n_bits = 3;
    const int lane_bits = std::countr_zero(static_cast<unsigned>(target.warp_size));
    matrix_unit unit{{.operand = operand,
                      .m = fma_side << (lane_bits - n_bits),
                      .n = fma_side << n_bits,
                      .k = fma_side,
                      .a = fma_operand(lane_bits, n_bits, lane_bits - n_bits, left_k_major),
                      .b = fma_operand(lane_bits, 0, n_bits, right_k_major)}};
    unit.has_dots = std::ranges::count(target.dot_types, operand) != 0;
    unit.rate = target.each.multiply_adds * (unit.has_dots ? 4 / bytes_of(operand) : 1);
    for (int bit = 0; bit < lane_bits; ++bit)
        unit.c.lane.push_back({unit.a.lane[bit].row, unit.b.lane[bit].row});
    for (const cell& basis : unit.b.element)
        if (basis.row != 0)
            unit.c.element.push_back(basis.transposed());
    std::ranges::copy_if(unit.a.element, std::back_inserter(unit.c.element), &cell::row);
    return unit;
}

matrix_unit matrix_unit::swapped() const {
    return {{operand, n, m, k, b, a, c.transposed(), rate, is_tf32, is_split}, instruction, !is_swapped, has_dots};
}

matrix_unit matrix_unit::deepened(const chip& target) const {
    matrix_unit unit = *this;
    while (instruction != nullptr && !target.matrix_loads && bytes_of(operand, unit.a.elements()) < widest_access) {
        unit.k *= 2;
        for (layout* each : {&unit.a, &unit.b}) {
            for (cell& basis : each->lane)
                basis.column *= 2;
            each->element.push_back({0, each->elements()});
        }
    }
    return unit;
}

bool matrix_unit::feeds_itself() const {
    return std::ranges::equal(c.lane, a.lane, [](const cell& x, const cell& y) {
        return x.row == y.row && (x.column == 0) == (y.column == 0);
    });
}

matrix_unit matrix_unit::fed_by(const tile_layout& accumulators) const {
    matrix_unit unit = *this;
    for (std::size_t bit = 0; bit < b.lane.size(); ++bit)
        unit.b.lane[bit].column = accumulators.fragment().lane[bit].column;
    const auto own = b.own_first(&cell::column);
    for (cell& basis : unit.b.element)
        basis.column = accumulators.columns()[own(basis.column)];
    return unit;
}

tile zeros(const block& here, const tile_layout& layout, element_type type) {
    return tile::filled(layout, here.code().zero(type, layout.fragment().elements()));
}

tile as_left_operand(const matrix_unit& unit, const tile& accumulators) {
    const cell held = unit.a.held();
    const tile rows = accumulators.in_rows();
    const cell count{static_cast<int>(rows.parts().size()) / held.row, rows.parts().front().lanes() / held.column};
    return convert(tile::of_rows({unit.a.compact(), held, count}, rows.parts()).in_fragments(), unit.operand);
}

int depth_of(const matrix_unit& unit, const mma_operand& x) {
    const tile* held = std::get_if<tile>(&x);
    return held != nullptr ? held->layout().count().column : std::get<shared_tile>(x).size().column / unit.k;
}

tile fragments_of(const block& here, const matrix_unit& unit, const mma_operand& x, bool is_left, const cell& first,
                  const cell& count) {
    if (const tile* held = std::get_if<tile>(&x))
        return held->slice(first, count);
    const int height = is_left ? unit.m : unit.n;
    const cell size{count.row * height, count.column * unit.k};
    return load(here, std::get<shared_tile>(x).slice({first.row * height, first.column * unit.k}, size),
                is_left ? unit.left(size.row, size.column) : unit.right(size.row, size.column));
}

tile ready_for_tf32(const tile& x) {
    // Adding half of the last kept bit to the integer instead would turn some NaN into 0.
    constexpr int sign_and_exponent = -(1 << 23);
    return x.map([](const value& it) {
        return fma(bitcast(bitcast(it, int32_type) & sign_and_exponent, float_type), 0x1p-11, it);
    });
}

tile mma(const block& here, const matrix_unit& unit, const mma_operand& a, const mma_operand& b, tile c) {
    if (unit.is_split)
        return split_mma(here, unit, a, b, c);
    const auto step_of = [&](const mma_operand& x, bool is_left, const expr& step) {
        if (const tile* held = std::get_if<tile>(&x))
            return held->slice({0, static_cast<int>(step.constant())}, {held->layout().count().row, 1});
        const auto& stored = std::get<shared_tile>(x);
        const int rows = stored.size().row;
        return load(here, stored.slice({0, step * unit.k}, {rows, unit.k}),
                    is_left ? unit.left(rows, unit.k) : unit.right(rows, unit.k));
    };
    const auto one_step = [&](const expr& step) {
        const tile left = step_of(a, true, step);
        c = multiply(here, unit, left, step_of(b, false, step), c);
    };
    c = c.in_fragments();
    const int steps = depth_of(unit, a);
    // Multiply-adds take too many instructions to unroll.
    if (unit.instruction == nullptr && std::holds_alternative<shared_tile>(a) && std::holds_alternative<shared_tile>(b))
        loop(here, steps, {c}, one_step);
    else
        for (int step = 0; step < steps; ++step)
            one_step(step);
    return c;
}

tile wgmma_zeros(const block& here, const cell& size, element_type operand) {
    const matrix_instruction& unit = *find_matrix_instruction(*here.target, half_type);
    return tile::filled({unit.c, {wgmma_rows, unit.n}, {size.row / wgmma_rows, size.column / unit.n}},
                        here.code().zero(wgmma_accumulator_type(operand)));
}

coordinates wgmma_corner(const expr& warp) { return {warp % warpgroup_warps * (wgmma_rows / warpgroup_warps)}; }

tile wgmma(const block& here, const mma_operand& a, const shared_tile& b, const tile& c, bool adds) {
    const wgmma_primitives& hardware = *here.target->wgmma;
    const element_type type = b.layout().type;
    const tile* held = std::get_if<tile>(&a);
    wgmma_operand right = operand_at(here, b);
    wgmma_operand left = held != nullptr ? wgmma_operand{} : operand_at(here, std::get<shared_tile>(a));

    values fenced =
        held != nullptr
            ? held->in_parts_of(4 / bytes_of(type)).map([](const value& x) { return bitcast(x, int32_type); }).parts()
            : values{};
    const auto word_count = std::ssize(fenced);
    std::ranges::copy(c.in_parts_of(1).parts(), std::back_inserter(fenced));
    fenced = hardware.fence(here.code(), fenced);

    const auto in_row = static_cast<std::ptrdiff_t>(c.layout().cells().size()) / c.layout().count().row;
    for (auto words = fenced.begin(); right.k < b.size().column; right.k += wgmma_k_bytes / bytes_of(type)) {
        const value keeps = here.code().integer(bool_type, adds || right.k > 0 ? 1 : 0);
        left.k = right.k;
        left.row = 0;
        for (auto sums = fenced.begin() + word_count; sums != fenced.end(); sums += in_row, left.row += wgmma_rows) {
            const values before(sums, sums + in_row);
            if (held == nullptr) {
                std::ranges::copy(hardware.multiply(left, right, before, keeps), sums);
            } else {
                std::ranges::copy(
                    hardware.multiply(bitcast(kernel::concat({words, words + 4}), type), right, before, keeps), sums);
                words += 4;
            }
        }
    }
    hardware.commit(here.code());
    return {c.layout(), {fenced.begin() + word_count, fenced.end()}};
}

tile wgmma(const block& here, const shared_tile& a, const wgmma_shifts& shifts, const shared_tile& b, const tile& c) {
    const wgmma_primitives& hardware = *here.target->wgmma;
    wgmma_operand left = operand_at(here, a);
    wgmma_operand right = operand_at(here, b);
    left.pitch = shifts.pitch;
    values fenced = hardware.fence(here.code(), c.in_parts_of(1).parts());
    const auto in_row = std::ssize(fenced) / c.layout().count().row;
    const value adds = here.code().integer(bool_type, 1);
    for (const std::vector<int>& lines : shifts.first_lines) {
        for (right.k = 0; right.k < b.size().column; right.k += wgmma_k_bytes / bytes_of(b.layout().type)) {
            left.k = right.k;
            auto sums = fenced.begin();
            for (const int line : lines) {
                left.row = line;
                sums = std::ranges::copy(hardware.multiply(left, right, {sums, sums + in_row}, adds), sums).out;
            }
        }
        right.row += b.size().row / static_cast<int>(shifts.first_lines.size());
    }
    hardware.commit(here.code());
    return {c.layout(), fenced};
}

tile wgmma_wait(const block& here, int pending, const tile& result) {
    return result.with_parts(here.target->wgmma->wait(here.code(), pending, result.parts()));
}

tile wgmma_fence(const block& here, const tile& x) {
    return x.with_parts(here.target->wgmma->fence(here.code(), x.parts()));
}

} // namespace ingot::gpu
