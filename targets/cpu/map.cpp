#include "passes/analysis/graph_facts.hpp"
#include "targets/codegen/reduction.hpp"
#include "targets/cpu/cost.hpp"
#include "targets/cpu/generators.hpp"
#include "targets/cpu/seams.hpp"
#include "targets/cpu/sweep.hpp"
#include "targets/cpu/transposing_map.hpp"

#include <algorithm>

namespace ingot::cpu {
namespace {

/// The body is emitted twice for each piece of a line.
constexpr std::size_t most_pieces = 16;
/// Blocks share out a longer line.
constexpr std::int64_t longest_line = 16384;
constexpr int widest_copy = 64;

void store_at(codegen::emitter& e, const tensor_index& row, const expr& valid) {
    e.store_positions({codegen::row_layout(e.source()).index(row, tensor_index{}), valid});
}

/// The line along the dimension of the seams and all that follow it, if that is long and needs no gathers.
std::optional<sweep> line_of(const codegen::fused_kernel& source, const seams& cuts, int lanes) {
    if (cuts.places.empty() || cuts.places.size() >= most_pieces)
        return std::nullopt;
    const codegen::row_layout layout(source);
    const auto cut = layout.row_dims().begin() + static_cast<std::ptrdiff_t>(cuts.dim);
    sweep walk{{layout.row_dims().begin(), cut}, {cut, layout.row_dims().end()}, lanes};
    if (walk.line().length.constant() <= lanes)
        return std::nullopt;
    const expr element = expr::index("@step", walk.line().length / lanes) * lanes + codegen::index_values::lane(lanes);
    const tensor_index row = walk.index(index_symbols("@outer", walk.outer), element);
    if (walk.inner.size() > 1 && count_scattered(accesses_of(source, layout.index(row, tensor_index{})), lanes) != 0)
        return std::nullopt;
    return walk;
}

/// Each piece of a line has a loop of its own, in which the tests for the other pieces fold away.
expr walk_in_pieces(codegen::emitter& e, const sweep& walk, std::vector<std::int64_t> ends) {
    const std::int64_t length = walk.line().length.constant();
    const std::int64_t shares = ceil_div(length, longest_line).constant();
    ends.push_back(walk.inner.front().constant());
    std::vector<expr> dims = walk.outer;
    dims.emplace_back(shares);
    const std::int64_t cost =
        (length / shares / walk.lanes + std::ssize(ends)) * (arithmetic_cost(e.source().body()) + 2);
    return share_out(e, scalar_sweep(dims, cost), cost, [&](const codegen::position& at) {
        const expr& share = at.index.back();
        for (expr start = 0; const std::int64_t end : ends) {
            const vector_line piece{end * (length / ends.back()) - start, walk.lanes};
            const index_range steps{piece.steps() * share / shares, piece.steps() * (share + 1) / shares};
            loop_steps(e, piece, steps, [&](const vector_step& step) {
                store_at(e, walk.index({at.index.begin(), at.index.end() - 1}, start + step.element), step.valid);
            });
            start = start + piece.length;
        }
    });
}

/// If the innermost dimension wraps around a shorter one, as that of a tile does, the shorter one's length; else 1.
std::int64_t find_period(const codegen::fused_kernel& source, int lanes) {
    const codegen::row_layout layout(source);
    const tensor_index row = index_symbols("@row", layout.row_dims());
    for (const expr& divisor : divisors_of(accesses_of(source, layout.index(row, tensor_index{})), row.back()))
        if (divisor.is_constant() && divisor.constant() >= lanes / 2 && layout.row_dims().back() % divisor == 0)
            return divisor.constant();
    return 1;
}

/// A copy of fixed lines moves two whole registers in a step, however narrow its elements are.
int most_lanes_of(const codegen::fused_kernel& source, const kernel::machine& machine) {
    const std::vector<expr> dims = codegen::row_layout(source).row_dims();
    if (dims.empty() || !dims.back().is_constant() || std::ranges::any_of(source.body().instructions(), is_elementwise))
        return native_lanes(machine);
    return std::clamp(2 * machine.vector_bytes / source.element_sizes().second, native_lanes(machine), widest_copy);
}

} // namespace

expr generate_map(codegen::emitter& e) {
    const codegen::fused_kernel& source = e.source();
    const codegen::row_layout layout(source);
    const int lanes = native_lanes(e.code().target());
    std::vector<expr> dims = layout.row_dims();
    if (product(dims) == 0)
        return 0;
    const std::int64_t period = dims.empty() ? 1 : find_period(source, lanes);
    if (period > 1) {
        dims.back() = dims.back() / period;
        dims.emplace_back(period);
    }
    const auto row_of = [&](tensor_index at) {
        if (period > 1) {
            at[at.size() - 2] = at[at.size() - 2] * period + at.back();
            at.pop_back();
        }
        return at;
    };
    const auto touched = [&](const tensor_index& at) {
        return accesses_of(source, layout.index(row_of(at), tensor_index{}));
    };
    sweep_choices choices{lanes, lanes, arithmetic_cost(source.body()), touched, 1, has_seams(source)};
    sweep walk = cheapest_sweep(dims, choices);
    if (const int wider = most_lanes_of(source, e.code().target());
        wider > lanes && !choices.has_seams && walk.lanes == lanes && walk.step_cost == plain_step_cost(choices)) {
        choices.most_lanes = wider;
        walk = cheapest_sweep(dims, choices);
    }
    if (const std::optional<expr> blocks = walk.gathers ? generate_transposing_map(e) : std::nullopt)
        return *blocks;
    const seams cuts = find_seams(source);
    if (const std::optional<sweep> line = line_of(source, cuts, lanes))
        return walk_in_pieces(e, *line, cuts.places);
    if (calls_functions(source.body()))
        walk = with_two_registers(walk, choices);
    return share_out(e, walk, walk.step_cost, [&](codegen::position at) {
        // Lanes past the end of a period would wrap around, and make a gather of the last step.
        if (period > 1 && walk.inner.size() == 1 && !proved(at.valid)) {
            const expr fewer = codegen::index_values::lane(static_cast<int>(period % walk.lanes));
            at.index.back() = at.index.back().substitute(codegen::index_values::lane(walk.lanes), fewer);
            at.valid = 1;
        }
        store_at(e, row_of(at.index), at.valid);
    });
}

} // namespace ingot::cpu
