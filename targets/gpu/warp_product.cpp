#include "targets/gpu/warp_product.hpp"

#include "targets/fused/arithmetic.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;

constexpr int plain_side = 4;

/// The sum of the steps whose bits are set in `number`.
cell cell_of(std::span<const cell> steps, int number) {
    cell sum;
    for (std::size_t bit = 0; bit < steps.size(); ++bit) {
        sum.row += (number >> bit & 1) * steps[bit].row;
        sum.column += (number >> bit & 1) * steps[bit].column;
    }
    return sum;
}

/// The same for a number that differs between threads, as an offset in memory.
expr offset_of(std::span<const cell> steps, const expr& number, const std::function<expr(const cell&)>& place) {
    expr sum = 0;
    for (std::size_t bit = 0; bit < steps.size(); ++bit)
        sum = sum + number / (1 << bit) % 2 * place(steps[bit]);
    return recombine(sum);
}

/// How many of a lane's first elements are neighbours in memory, up to `most`.
int run_length(const fragment_layout& layout, int most, const std::function<expr(const cell&)>& place) {
    int run = 1;
    for (const cell& step : layout.element_steps) {
        if (run == most || place(step) != run)
            break;
        run *= 2;
    }
    return run;
}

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

const matrix_instruction* find_matrix_instruction(const chip& target, const contraction& product) {
    const element_type type = product.left.ins->type();
    const auto found = std::ranges::find(target.matrix_instructions, type, &matrix_instruction::operand);
    const bool has_its_sums = compute_type(product.core->type()) == (is_float(type) ? float_type : int32_type);
    return found != target.matrix_instructions.end() && has_its_sums ? &*found : nullptr;
}

matrix_instruction warp_unit(const chip& target, const contraction& product) {
    if (const matrix_instruction* instruction = find_matrix_instruction(target, product))
        return *instruction;
    constexpr int n_bits = 3;
    const int lane_bits = std::countr_zero(static_cast<unsigned>(target.warp_size));
    matrix_instruction unit{.operand = product.left.ins->type(),
                            .m = plain_side << (lane_bits - n_bits),
                            .n = plain_side << n_bits,
                            .k = plain_side,
                            .a = plain_operand(lane_bits, n_bits, lane_bits - n_bits, product.left.depth_major),
                            .b = plain_operand(lane_bits, 0, n_bits, product.right.depth_major)};
    for (int bit = 0; bit < lane_bits; ++bit)
        unit.c.lane_steps.push_back({unit.a.lane_steps[bit].row, unit.b.lane_steps[bit].row});
    for (const cell& step : unit.b.element_steps)
        if (step.row != 0)
            unit.c.element_steps.push_back({0, step.row});
    std::ranges::copy_if(unit.a.element_steps, std::back_inserter(unit.c.element_steps),
                         [](const cell& step) { return step.row != 0; });
    return unit;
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
    // All fragments together are one layout with more elements.
    std::vector<cell> steps = layout.element_steps;
    for (int more = 1; more < count; more *= 2)
        steps.push_back({more * rows, 0});
    const int size = static_cast<int>(size_of(unit_.operand));

    // A matrix load can transpose only elements of 16 bits.
    const bool by_matrices = has_instruction_ && here_->target->matrix_loads && (size == 2 || from.is_depth_major());
    const int per_word = std::max(4 / size, 1);
    const int run = by_matrices ? std::min(4 * per_word, layout.elements() * count)
                                : run_length(layout, widest_access / size, place);
    expr own = origin;
    if (by_matrices) {
        // Each word of a lane's elements is in one 8x8 matrix, and each lane names one line of one of them.
        const auto matrices = std::span{steps}.subspan(std::countr_zero(static_cast<unsigned>(per_word)),
                                                       std::countr_zero(static_cast<unsigned>(run / per_word)));
        own = own + lane_ % 8 * place(from.is_depth_major() ? cell{1, 0} : cell{0, 1}) +
              offset_of(matrices, lane_ / 8, place);
    } else {
        own = own + offset_of(layout.lane_steps, lane_, place);
    }

    values parts;
    values fragments;
    for (int first = 0; first < layout.elements() * count; first += run) {
        const value offset = here_->indices().evaluate(own + place(cell_of(steps, first)));
        parts.push_back(by_matrices ? here_->hardware().load_matrices(from.ring().at(offset), run / per_word,
                                                                      !from.is_depth_major())
                                    : from.ring().load(offset, run, {run * size}));
        if (std::ssize(parts) * run < layout.elements())
            continue;
        const value joined = concat(std::exchange(parts, {}));
        for (int start = 0; start < joined.lanes(); start += layout.elements())
            fragments.push_back(slice(joined, start, layout.elements()));
    }
    return fragments;
}

values warp_product::load(const operand_pipe& left, const operand_pipe& right, const expr& stage, int step) const {
    const expr depth = (warp_k_ * steps() + step) * unit_.k;
    values fragments = load_fragments(left, unit_.a, unit_.m, units_m_, left.offset(stage, first_m_, depth));
    const values more = load_fragments(right, unit_.b, unit_.n, units_n_, right.offset(stage, first_n_, depth));
    fragments.insert(fragments.end(), more.begin(), more.end());
    return fragments;
}

value warp_product::multiply_plainly(const value& a, const value& b, const value& c) const {
    values rows;
    for (int first = 0; first < c.lanes(); first += plain_side) {
        value row = slice(c, first, plain_side);
        for (int k = 0; k < unit_.k; ++k) {
            std::vector<int> columns;
            for (int i = 0; i < plain_side; ++i)
                columns.push_back(element_at(unit_.b, cell_of(unit_.c.element_steps, i).column, k));
            const value left = extract(a, element_at(unit_.a, cell_of(unit_.c.element_steps, first).row, k));
            row = fma(left, kernel::shuffle(b, b, columns), row);
        }
        rows.push_back(row);
    }
    return concat(rows);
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
            c = has_instruction_ ? here_->hardware().multiply_accumulate(unit_, a, b, c) : multiply_plainly(a, b, c);
        }
    }
    return sums;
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
