// A map whose inputs are contiguous along other dimensions than its results takes square tiles. It computes a tile with
// the lanes along the inputs, turns it in registers, and stores it with the lanes along the results.
#include "targets/cpu/transposing_map.hpp"

#include "targets/codegen/permuted_access.hpp"
#include "targets/codegen/reduction.hpp"
#include "targets/cpu/operands.hpp"
#include "targets/cpu/sweep.hpp"

#include <ingot/analysis/sizes.hpp>

#include <algorithm>

namespace ingot::cpu {
namespace {

using kernel::value;

constexpr std::size_t most_outputs = 4;
/// How many tiles in a row go along the longer side, so that its accesses are streams that the processor prefetches.
constexpr std::int64_t tiles_in_run = 16;

/// The domain's dimensions: those along which loads are vectors, those along which stores are, and all others.
struct tile_sides {
    std::vector<expr> outer;
    std::vector<expr> loaded;
    std::vector<expr> stored;
    /// How many of the outer ones come before the loaded ones in the kernel's order. The stored ones come last.
    std::ptrdiff_t leading = 0;

    tensor_index index(tensor_index at, const expr& in_loaded, const expr& in_stored) const {
        const tensor_index middle = delinearize(in_loaded, loaded);
        at.insert(at.begin() + leading, middle.begin(), middle.end());
        std::ranges::copy(delinearize(in_stored, stored), std::back_inserter(at));
        return at;
    }
};

/// How many loads and stores would be gathers or scatters.
int count_gathers(const codegen::fused_kernel& source, const tile_sides& sides, int lanes) {
    const codegen::row_layout layout(source);
    const auto touched = [&](bool stores) {
        const auto along = [&](const std::string& name, const std::vector<expr>& dims, bool has_lanes) {
            const expr length = product(dims);
            return has_lanes ? expr::index(name, ceil_div(length, lanes)) * lanes + codegen::index_values::lane(lanes)
                             : expr::index(name, length);
        };
        const tensor_index at = sides.index(index_symbols("@outer", sides.outer), along("@a", sides.loaded, !stores),
                                            along("@b", sides.stored, stores));
        accesses all = accesses_of(source, layout.index(at, tensor_index{}));
        std::erase_if(all, [&](const element_access& each) {
            return each.output.has_value() != stores || codegen::short_stride(each.offset, lanes) != 0;
        });
        return all;
    };
    return count_scattered(touched(false), lanes) + count_scattered(touched(true), lanes);
}

/// The longest sides with which no access is a gather.
std::optional<tile_sides> find_sides(const codegen::fused_kernel& source, int lanes) {
    const std::vector<expr> dims = codegen::row_layout(source).row_dims();
    const auto is_long = [&](const std::vector<expr>& side) { return 3 * typical_value(product(side)) >= lanes; };
    const auto streams = [&](const tile_sides& sides) {
        const tensor_index at = index_symbols("@at", dims);
        const expr& last = at[sides.leading + sides.loaded.size() - 1];
        return std::ranges::any_of(
            accesses_of(source, codegen::row_layout(source).index(at, tensor_index{})),
            [&](const element_access& each) { return !each.output && each.offset.depends_on(last); });
    };
    for (auto cut = dims.end() - 1; cut > dims.begin(); --cut) {
        for (auto first = dims.begin(); first < cut; ++first) {
            tile_sides sides{{dims.begin(), first}, {first, cut}, {cut, dims.end()}, first - dims.begin()};
            if (!is_long(sides.loaded) || !is_long(sides.stored) || count_gathers(source, sides, lanes) != 0 ||
                !streams(sides))
                continue;
            // A last dimension that fills its tiles well needs no others, which would cost a division for each load.
            const std::int64_t last = typical_value(dims.back());
            if (last % lanes == 0 || last >= 4 * lanes) {
                sides.outer.insert(sides.outer.end(), cut, dims.end() - 1);
                sides.stored = {dims.back()};
            }
            return sides;
        }
    }
    return std::nullopt;
}

void move_tile(codegen::emitter& e, const tile_sides& sides, const tensor_index& outer, const expr& first_loaded,
               const expr& first_stored) {
    const int lanes = native_lanes(e.code().target());
    const expr lane = codegen::index_values::lane(lanes);
    const std::vector<instruction_ref>& outputs = e.source().outputs();
    const auto filled = [&](const std::vector<expr>& side, const expr& first) {
        return product(side) % lanes == 0 ? lanes : hold(e, min(product(side) - first, lanes), lanes + 1);
    };
    const expr loaded = filled(sides.loaded, first_loaded);
    const expr stored = filled(sides.stored, first_stored);
    const auto at = [&](const expr& i, const expr& j, const expr& valid) {
        const tensor_index row = sides.index(outer, first_loaded + i, first_stored + j);
        return codegen::position{codegen::row_layout(e.source()).index(row, tensor_index{}), valid};
    };

    std::vector<kernel::buffer> tiles;
    tiles.reserve(outputs.size());
    for (instruction_ref output : outputs)
        tiles.push_back(e.code().local(output->type(), std::int64_t{lanes} * lanes));
    loop(e, {0, stored}, lanes, [&](const expr& j) {
        for (std::size_t k = 0; k < outputs.size(); ++k)
            tiles[k].store(e.indices().evaluate(j * lanes),
                           splat(e.compute_output(k, at(lane, j, less(lane, loaded))), lanes));
    });
    for (const kernel::buffer& tile : tiles) {
        const kernel::buffer moved = tile.type() == bool_type ? tile.as(uint8_type) : tile;
        kernel::values rows;
        for (int i = 0; i < lanes; ++i)
            rows.push_back(moved.load(i * lanes, lanes));
        for (int i = 0; const value& row : transposed_square(rows))
            moved.store(i++ * lanes, row);
    }
    const auto store_rows = [&](const expr& length) {
        loop(e, {0, loaded}, lanes, [&](const expr& i) {
            const codegen::position to = at(i, lane, less(lane, length));
            for (std::size_t k = 0; k < outputs.size(); ++k)
                e.define(outputs[k], to, tiles[k].load(e.indices().evaluate(i * lanes), lanes));
            e.store_positions(to);
        });
    };
    // A store of a fixed length needs no mask.
    const expr side = product(sides.stored);
    const expr is_whole = less(side, lanes) == 1 ? 0 : equal(stored, lanes);
    when(e, is_whole, [&] { store_rows(lanes); });
    when(e, 1 - is_whole, [&] { store_rows(side % lanes); });
}

} // namespace

std::optional<expr> generate_transposing_map(codegen::emitter& e) {
    const codegen::fused_kernel& source = e.source();
    const int lanes = native_lanes(e.code().target());
    if (!source.domain().cores().empty() || source.outputs().size() > most_outputs ||
        codegen::row_layout(source).row_dims().size() < 2)
        return std::nullopt;
    const std::optional<tile_sides> sides = find_sides(source, lanes);
    if (!sides)
        return std::nullopt;

    const expr loaded = ceil_div(product(sides->loaded), lanes);
    const expr stored = ceil_div(product(sides->stored), lanes);
    const bool runs_along_stores = typical_value(loaded) <= typical_value(stored);
    const expr& longer = runs_along_stores ? stored : loaded;
    std::vector<expr> dims = sides->outer;
    dims.insert(dims.end(), {ceil_div(longer, tiles_in_run), runs_along_stores ? loaded : stored});
    const expr cost = min(longer, tiles_in_run) * lanes * (arithmetic_cost(source.body()) + 12);
    return share_out(e, scalar_sweep(dims, 1), cost, [&](const codegen::position& at) {
        const auto run = at.index.end() - 2;
        const index_range tiles{run[0] * tiles_in_run, min((run[0] + 1) * tiles_in_run, longer)};
        loop(e, tiles, longer, [&](const expr& tile) {
            move_tile(e, *sides, {at.index.begin(), run}, (runs_along_stores ? run[1] : tile) * lanes,
                      (runs_along_stores ? tile : run[1]) * lanes);
        });
    });
}

} // namespace ingot::cpu
