// A block takes a tile that is contiguous in an input along one side (`read`) and in the results along the other
// (`written`). Each thread loads a small square of it as vectors along the first side, turns the square in its
// registers, and puts vectors along the second side into shared memory. After a barrier, threads take those vectors in
// the results' order and compute the rest of the body. So global and shared accesses are all vectors.
#include "targets/gpu/map/map_tiles.hpp"

#include "src/ops/primitives.hpp"
#include "targets/codegen/accesses.hpp"
#include "targets/gpu/block.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_set>

namespace ingot::gpu {
namespace {

/// The bytes of a cache line, and of one pass over the banks of shared memory.
constexpr int line_bytes = 128;
constexpr int banks = 32;
constexpr int most_threads = 256;
constexpr int most_shared_bytes = 32768;
/// Along a shorter side, most of a tile's threads would be idle.
constexpr int shortest_side = 16;

struct tile_side {
    std::size_t axis = 0;
    expr extent;
    int lanes = 1;
    /// In one tile; a power of two.
    int vectors = 1;

    int length() const { return lanes * vectors; }
    expr tiles() const { return ceil_div(extent, length()); }
};

struct tiling {
    /// What is cut into tiles: the domain, or the same elements in other dimensions.
    std::vector<expr> dims;
    /// The values that go through shared memory. Their elements have one size.
    std::vector<instruction_ref> staged;
    tile_side read;
    tile_side written;

    int element_bytes() const { return static_cast<int>(size_of(staged.front()->type())); }
    int tile_bytes() const { return read.length() * written.length() * element_bytes(); }
    int squares() const { return read.vectors * written.vectors; }
};

/// The domain's dimensions in the order of the results' memory.
std::vector<expr> dims_in_memory(const codegen::fused_kernel& source) {
    return permute(source.domain().dims(), source.output_layout(0));
}

tensor_index index_in_domain(const codegen::fused_kernel& source, const tiling& tile, const tensor_index& index) {
    return permute(reshape_index(index, tile.dims, dims_in_memory(source)),
                   inverse_permutation(source.output_layout(0)));
}

/// The views and inputs from which the results follow element for element.
std::vector<instruction_ref> elementwise_sources(const codegen::fused_kernel& source) {
    std::unordered_set<instruction_ref> reached(source.outputs().begin(), source.outputs().end());
    std::vector<instruction_ref> found;
    const std::vector<instruction_ref> all = source.body().instructions();
    for (instruction_ref ins : std::views::reverse(all)) {
        if (!reached.contains(ins))
            continue;
        if (is_elementwise(ins))
            reached.insert(ins->inputs().begin(), ins->inputs().end());
        else
            found.push_back(ins);
    }
    return found;
}

/// The axis of the tiling, other than the written one, along which `ins` reads a large input consecutively.
std::optional<std::size_t> crossing_axis(const codegen::fused_kernel& source, instruction_ref ins, const tiling& tile) {
    const tensor_index at = index_symbols("#t", tile.dims);
    const expr& written = at[tile.written.axis];
    const std::int64_t count = typical_value(product(tile.dims));
    for (const codegen::element_access& read : codegen::reads_for(source, ins, index_in_domain(source, tile, at))) {
        const auto runs_along = [&](const expr& i) {
            return read.offset.depends_on(i) && !(read.offset - i).depends_on(i);
        };
        if (!read.tensor->is_parameter() || typical_value(read.tensor->get_shape().element_count()) < count / 4 ||
            !read.offset.depends_on(written) || runs_along(written))
            continue;
        if (const auto along = std::ranges::find_if(at, runs_along); along != at.end())
            return static_cast<std::size_t>(along - at.begin());
    }
    return std::nullopt;
}

/// Each side has a cache line, or two in a large tensor.
void choose_sides(const codegen::fused_kernel& source, tiling& tile) {
    const int size = tile.element_bytes();
    for (tile_side* side : {&tile.read, &tile.written}) {
        side->extent = tile.dims[side->axis];
        side->lanes = lanes_dividing(side->extent, widest_access / std::max(size, source.element_sizes().second));
        side->vectors = line_bytes / (side->lanes * size);
    }
    tile.read.vectors = std::min(tile.read.vectors, banks);
    tile.staged.resize(std::min<std::size_t>(tile.staged.size(), most_shared_bytes / tile.tile_bytes()));
    for (tile_side* side : {&tile.read, &tile.written})
        if (typical_value(side->extent) >= 2048 && side->vectors < banks &&
            2 * tile.tile_bytes() * std::ssize(tile.staged) <= most_shared_bytes)
            side->vectors *= 2;
}

std::optional<tiling> tiling_of(const codegen::fused_kernel& source, std::vector<expr> dims) {
    std::erase(dims, 1);
    if (dims.size() < 2)
        return std::nullopt;
    tiling tile{.dims = dims, .written = {.axis = dims.size() - 1}};
    for (instruction_ref ins : elementwise_sources(source)) {
        const std::optional<std::size_t> axis = crossing_axis(source, ins, tile);
        if (axis && (tile.staged.empty() ||
                     (*axis == tile.read.axis && size_of(ins->type()) == size_of(tile.staged.front()->type())))) {
            tile.read.axis = *axis;
            tile.staged.push_back(ins);
        }
    }
    if (tile.staged.empty())
        return std::nullopt;
    choose_sides(source, tile);
    return tile;
}

/// A reshape after a transpose may merge the dimensions that cross, so those from before each reshape are tried too.
std::optional<tiling> find_tiling(const codegen::fused_kernel& source) {
    std::optional<tiling> found = tiling_of(source, dims_in_memory(source));
    for (instruction_ref ins : source.body().instructions())
        if (!found && ins->is<op::reshape>() && product(ins->input(0)->dims()) == product(source.domain().dims()))
            found = tiling_of(source, ins->input(0)->dims());
    return found;
}

/// The number of tiles along each dimension.
std::vector<expr> grid_of(const tiling& tile) {
    std::vector<expr> grid = tile.dims;
    for (const tile_side& side : {tile.read, tile.written})
        grid[side.axis] = side.tiles();
    return grid;
}

class tile_generator {
public:
    tile_generator(const chip& target, codegen::emitter& body, const tiling& tile)
        : tile_(tile), grid_(grid_of(tile)),
          here_(target, body, std::min(tile.squares(), most_threads), product(grid_)),
          aligned_{tile.written.lanes * tile.element_bytes()}, corner_(delinearize(here_.number, grid_)) {
        for (std::size_t i = 0; i < corner_.size(); ++i)
            corner_[i] = here_.indices().bind(here_.indices().evaluate(corner_[i]), grid_[i]);
        for (instruction_ref ins : tile.staged)
            shared_.push_back(here_.code().shared(ins->type(), tile.tile_bytes() / tile.element_bytes()));
    }

    expr run() {
        constexpr int vectors_in_flight = 16;
        in_batches(tile_.squares(), vectors_in_flight / tile_.written.lanes,
                   [&](const std::vector<expr>& squares) { stage(squares); });
        here_.barrier();
        in_batches(tile_.squares() * tile_.read.lanes, vectors_in_flight / 2,
                   [&](const std::vector<expr>& vectors) { finish(vectors); });
        return product(grid_);
    }

private:
    /// Shares `count` items out among the threads, each of which takes up to `most` at a time.
    void in_batches(int count, int most, const std::function<void(const std::vector<expr>&)>& take) const {
        const int batch = std::min(count / here_.threads, most);
        here_.indices().loop(count / here_.threads / batch, [&](const expr& step) {
            std::vector<expr> items;
            items.reserve(batch);
            for (int i = 0; i < batch; ++i)
                items.push_back((step * batch + i) * here_.threads + here_.thread);
            take(items);
        });
    }

    expr in_domain(const tile_side& side, const expr& vector) const {
        return corner_[side.axis] * side.vectors + vector;
    }
    /// The first element of a vector of the tile, or of the domain's last vector if it lies past the edge.
    expr start_of(const tile_side& side, const expr& vector) const {
        return here_.clamp(in_domain(side, vector), side.extent / side.lanes) * side.lanes;
    }

    codegen::position position(const expr& along_read, const expr& along_written) const {
        tensor_index index = corner_;
        index[tile_.read.axis] = along_read;
        index[tile_.written.axis] = along_written;
        return {index_in_domain(here_.body->source(), tile_, index)};
    }

    /// Shared memory has a row for each element along `read`. Rows are rotated, so that the threads that write one
    /// column at a time reach different banks.
    kernel::value slot(const expr& row, const expr& column) const {
        const int turn = std::max(line_bytes / aligned_.alignment / tile_.read.vectors, 1);
        const expr rotated = (column + row / tile_.read.lanes * turn) % tile_.written.vectors;
        return here_.indices().evaluate((row * tile_.written.vectors + rotated) * tile_.written.lanes);
    }

    /// The square's vectors along `written`.
    kernel::values load_turned(instruction_ref ins, const expr& first_read, const expr& first_written) const {
        const int lanes = tile_.read.lanes;
        std::vector<kernel::values> rows(lanes);
        for (int j = 0; j < tile_.written.lanes; ++j) {
            const codegen::position at = position(first_read + codegen::index_values::lane(lanes), first_written + j);
            const kernel::value loaded = splat(here_.body->compute_stored(ins, at), lanes);
            for (int i = 0; i < lanes; ++i)
                rows[i].push_back(extract(loaded, i));
        }
        kernel::values turned;
        std::ranges::transform(rows, std::back_inserter(turned), kernel::concat);
        return turned;
    }

    void stage(const std::vector<expr>& squares) const {
        const int across = tile_.read.vectors;
        for (std::size_t k = 0; k < shared_.size(); ++k) {
            std::vector<kernel::values> turned;
            turned.reserve(squares.size());
            for (const expr& square : squares) {
                const expr first_read = start_of(tile_.read, square % across);
                turned.push_back(load_turned(tile_.staged[k], first_read, start_of(tile_.written, square / across)));
            }
            for (std::size_t s = 0; s < squares.size(); ++s)
                for (int i = 0; i < tile_.read.lanes; ++i)
                    shared_[k].store(slot(squares[s] % across * tile_.read.lanes + i, squares[s] / across),
                                     turned[s][i], aligned_);
        }
    }

    void finish(const std::vector<expr>& vectors) const {
        const tile_side& written = tile_.written;
        std::vector<codegen::position> positions;
        std::vector<expr> inside;
        for (const expr& vector : vectors) {
            const expr row = vector / written.vectors;
            const expr column = vector % written.vectors;
            const expr element = corner_[tile_.read.axis] * tile_.read.length() + row;
            const expr along_read = here_.clamp(element, tile_.read.extent);
            positions.push_back(
                position(along_read, start_of(written, column) + codegen::index_values::lane(written.lanes)));
            inside.push_back(both(less(element, tile_.read.extent),
                                  less(in_domain(written, column), written.extent / written.lanes)));
            for (std::size_t k = 0; k < shared_.size(); ++k)
                here_.body->define(tile_.staged[k], positions.back(),
                                   shared_[k].load(slot(row, column), written.lanes, aligned_));
        }
        here_.compute_outputs(positions);
        for (std::size_t i = 0; i < positions.size(); ++i)
            here_.when(inside[i], [&] { here_.body->store_positions(positions[i]); });
    }

    tiling tile_;
    std::vector<expr> grid_;
    block here_;
    kernel::access aligned_;
    /// The block's index under `grid_`.
    tensor_index corner_;
    std::vector<kernel::buffer> shared_;
};

} // namespace

std::optional<codegen::kernel_plan> plan_tiled_map(const chip& target, const codegen::fused_kernel& source) {
    const std::optional<tiling> found = find_tiling(source);
    if (!found)
        return std::nullopt;
    const expr guard =
        both(less_equal(shortest_side, found->read.extent), less_equal(shortest_side, found->written.extent));
    if (refuted(guard))
        return std::nullopt;
    return codegen::kernel_plan{
        guard, [&target, tile = *found](codegen::emitter& body) { return tile_generator{target, body, tile}.run(); }};
}

} // namespace ingot::gpu
