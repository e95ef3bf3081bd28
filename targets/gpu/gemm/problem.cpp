#include "targets/gpu/gemm/problem.hpp"

#include "src/ops/products/grouped_dot.hpp"
#include "targets/gpu/tile/mma.hpp"

#include <algorithm>
#include <bit>

namespace ingot::gpu {
namespace {

instruction_ref used_matrices_of(instruction_ref product) {
    instruction_ref matrices = is_matrix_transpose(product->input(1)) ? product->input(1)->input(0) : product->input(1);
    return matrices->is<op::gather_matrices>() ? matrices->input(2) : nullptr;
}

} // namespace

gemm_problem::gemm_problem(const chip& target, const codegen::fused_kernel& source)
    : cores(source.domain().cores()), batch(cores.at(0)->dims().begin(), cores[0]->dims().end() - 2),
      m(cores[0]->dims().end()[-2]), n(cores[0]->dims().back()), k(cores[0]->input(0)->dims().back()),
      type(cores[0]->input(0)->type()), accumulator_type(compute_type(cores[0]->type())), work(source) {
    if (accumulator_type == (is_float(type) ? compute_type(type) : int32_type))
        instruction = find_matrix_instruction(target, type);
    // Shorter sums are more accurate by multiply-adds.
    constexpr int least_split_depth = 64;
    splits_floats = type == float_type && target.split_instruction && proved(less_equal(least_split_depth, k));
    // A constant operand would be on its way before the count is known.
    if (used_matrices_of(cores[0]) == used_matrices_of(cores.back()) &&
        std::ranges::none_of(cores[0]->inputs(), [&](instruction_ref each) { return source.is_constant(each); }))
        used_matrices = used_matrices_of(cores[0]);
    for (std::size_t i = 0; i <= cores.size(); ++i) {
        const auto index = [is_left = i == 0](tensor_index at, const expr& row, const expr& along) {
            at.insert(at.end(), {is_left ? row : along, is_left ? along : row});
            return at;
        };
        tile_source next{i == 0 ? cores[0]->input(0) : cores[i - 1]->input(1), batch, i == 0 ? m : n, k, index};
        next.examine(source);
        if (i > 0 && next.k_major && next.direct_lanes == 0 && next.ins->get_shape().element_count() != 0)
            next.codes = dequantizer::find(target.machine, next.ins);
        operands.push_back(std::move(next));
    }
}

tile_grid gemm_problem::grid(const cell& size, int band_rows) const {
    const expr columns = ceil_div(n, size.column);
    // With few columns, the tiles under way span whole rows anyway.
    tile_grid tiles{batch, ceil_div(m, size.row), columns, columns.range().high <= 4 ? 1 : band_rows / size.row};
    if (used_matrices != nullptr)
        tiles.used_matrices = [count = used_matrices](codegen::emitter& body) { return body.compute(count, {{0}}); };
    return tiles;
}

std::vector<expr> gemm_problem::first_rows(const output_window& tile) const {
    std::vector<expr> rows(operands.size(), tile.first.column);
    rows[0] = tile.first.row;
    return rows;
}

symbol_values sizes_for_rows(const expr& count, std::int64_t rows) {
    symbol_values sizes;
    for (const expr& symbol : count.symbols())
        sizes[symbol.name()] = std::clamp<std::int64_t>(1, symbol.range().low, symbol.range().high);
    for (const expr& symbol : count.symbols()) {
        std::int64_t& size = sizes[symbol.name()];
        const std::int64_t most = std::min(symbol.range().high, rows);
        for (auto step = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(rows))); step > 0;
             step /= 2) {
            size += step;
            if (size > most || count.evaluate(sizes) > rows)
                size -= step;
        }
    }
    return sizes;
}

} // namespace ingot::gpu
