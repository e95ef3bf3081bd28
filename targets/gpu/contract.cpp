// A block multiplies one tile. Its operands pass through a ring of stages in shared memory, and its sums go back
// through shared memory, so that the epilogue is written once, over whole vectors of a row, whatever instruction made
// the sums.
#include "targets/gpu/generators.hpp"
#include "targets/gpu/pipeline.hpp"
#include "targets/gpu/warp_product.hpp"

#include <algorithm>
#include <utility>

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;

/// The grid: batches, then groups of tiles along m, then tiles along n, then the tiles of a group. Blocks that run at
/// the same time thus share their operands in the cache.
std::vector<expr> grid_of(const contraction& product, const tiling& tile) {
    const expr tiles_m = ceil_div(product.left.rows, tile.m);
    std::int64_t group = 8;
    while (content(tiles_m) % group != 0)
        --group;
    std::vector<expr> grid = product.batch;
    grid.insert(grid.end(), {tiles_m / group, ceil_div(product.right.rows, tile.n), group});
    return grid;
}

class contract_generator {
public:
    contract_generator(const chip& target, fused::emitter& body, const tiling& tile)
        : product_(body.source()), tile_(tile), grid_(grid_of(product_, tile)),
          here_(target, body, tile.warps() * target.warp_size, ingot::product(grid_)), warp_(here_, product_, tile),
          memory_(body.code().shared(uint8_type, shared_bytes_for(target, product_, tile))) {
        // Each coordinate is bound on its own, which keeps the divisions that find it out of every later index.
        tensor_index at = delinearize(here_.number, grid_);
        const std::size_t rank = product_.batch.size();
        at[rank] = at[rank] * grid_[rank + 2] + at[rank + 2];
        const auto bound = [&](const expr& i, const expr& extent) {
            return here_.indices().bind(here_.indices().evaluate(i), extent);
        };
        for (std::size_t i = 0; i < rank; ++i)
            batch_.push_back(bound(at[i], grid_[i]));
        first_m_ = bound(at[rank], grid_[rank] * grid_[rank + 2]) * tile.m;
        first_n_ = bound(at[rank + 1], grid_[rank + 1]) * tile.n;
    }

    expr run() {
        const kernel::buffer sums = memory_.as(compute_type(product_.core->type()));
        warp_.store(product_.depth == 0 ? warp_.zero_sums() : multiply(), sums);
        here_.barrier();
        write_outputs(sums);
        return ingot::product(grid_);
    }

private:
    values multiply() const {
        const kernel::buffer rings = memory_.as(product_.left.ins->type());
        const operand_pipe left{here_, product_, product_.left, tile_, batch_, first_m_, rings};
        const operand_pipe right{
            here_,
            product_,
            product_.right,
            tile_,
            batch_,
            first_n_,
            rings.at(operand_matrix(*here_.target, product_.left, tile_).elements() * tile_.stages)};
        pipeline tiles{*here_.target, here_.code(), here_.indices(), tile_.stages,
                       [&](copier& copies, const expr& step, const expr& stage) {
                           left.start(copies, step, stage);
                           right.start(copies, step, stage);
                       }};

        // The loop carries the sums, and the fragments of its next step.
        values state = warp_.zero_sums();
        const auto sum_count = std::ssize(state);
        const values first = warp_.load(left, right, 0, 0);
        state.insert(state.end(), first.begin(), first.end());

        const expr steps = ceil_div(product_.depth, tile_.k);
        state = tiles.run(steps, state, [&](const expr&, const expr& stage, const values& now) {
            values sums(now.begin(), now.begin() + sum_count);
            values fragments(now.begin() + sum_count, now.end());
            // Fragments are loaded one step ahead of their use, also across the barrier between two stages.
            for (int i = 1; i < warp_.steps(); ++i) {
                values next = warp_.load(left, right, stage, i);
                sums = warp_.multiply(std::exchange(fragments, std::move(next)), sums);
            }
            const bool waits_on_loads = tiles.waits_on_this_turn();
            if (waits_on_loads)
                sums = warp_.multiply(fragments, sums);
            const values next = warp_.load(left, right, tiles.advance(), 0);
            if (!waits_on_loads)
                sums = warp_.multiply(fragments, sums);

            sums.insert(sums.end(), next.begin(), next.end());
            return sums;
        });
        return {state.begin(), state.begin() + sum_count};
    }

    value read_sum(const kernel::buffer& sums, const expr& row, const expr& column, int lanes) const {
        const kernel::access aligned{std::min(lanes * static_cast<int>(size_of(sums.type())), widest_access)};
        value total;
        for (int part = 0; part < tile_.warps_k; ++part) {
            const expr offset = (part * tile_.m + row) * sum_matrix(tile_).pitch + column;
            const value x = sums.load(here_.indices().evaluate(offset), lanes, aligned);
            total = total.defined() ? total + x : x;
        }
        return total;
    }

    /// True if the epilogue reads a tensor as large as the product, such as a residual.
    bool epilogue_streams() const {
        const kernel_domain& domain = here_.body->source().domain();
        return std::ranges::any_of(here_.body->source().body().get_parameters(), [&](instruction_ref input) {
            return input->get_shape().element_count() == ingot::product(domain.dims()) &&
                   std::ranges::any_of(input->outputs(), is_elementwise);
        });
    }

    void write_outputs(const kernel::buffer& sums) const {
        const int per_thread = tile_.m * tile_.n / here_.threads;
        const int lanes =
            lanes_dividing(product_.right.rows, std::min(preferred_lanes(here_.body->source()), per_thread));
        const int across = tile_.n / lanes;
        const int together = std::min(epilogue_streams() ? 4 : 1, per_thread / lanes);

        here_.indices().loop(per_thread / lanes / together, [&](const expr& turn) {
            std::vector<fused::position> positions;
            std::vector<expr> inside;
            for (int i = 0; i < together; ++i) {
                const expr number = (turn * together + i) * here_.threads + here_.thread;
                const expr m = first_m_ + number / across;
                const expr vector = first_n_ / lanes + number % across;
                inside.push_back(both(less(m, product_.left.rows), less(vector, product_.right.rows / lanes)));
                tensor_index index = batch_;
                index.push_back(here_.clamp(m, product_.left.rows));
                index.push_back(here_.clamp(vector, product_.right.rows / lanes) * lanes +
                                fused::index_values::lane(lanes));
                positions.push_back({std::move(index)});
                here_.body->define(product_.core, positions.back(),
                                   read_sum(sums, number / across, number % across * lanes, lanes));
            }
            here_.compute_outputs(positions);
            for (std::size_t i = 0; i < positions.size(); ++i)
                here_.when(inside[i], [&] { here_.body->store_positions(positions[i]); });
        });
    }

    contraction product_;
    tiling tile_;
    std::vector<expr> grid_;
    block here_;
    warp_product warp_;
    kernel::buffer memory_;
    tensor_index batch_;
    expr first_m_;
    expr first_n_;
};

/// Sizes at which the product has about `outputs` elements, as far as the symbols' ranges allow.
symbol_values sizes_giving(const contraction& product, std::int64_t outputs) {
    const expr count = product.core->get_shape().element_count();
    symbol_values sizes;
    for (const expr& symbol : product.depth.symbols())
        sizes[symbol.name()] = std::clamp<std::int64_t>(256, symbol.range().low, symbol.range().high);
    std::vector<expr> symbols;
    for (const expr& dim : product.core->dims())
        std::ranges::copy(dim.symbols(), std::back_inserter(symbols));
    for (std::int64_t each = 1; each <= outputs; each += each / 4 + 1) {
        for (const expr& symbol : symbols)
            sizes[symbol.name()] = std::clamp(each, symbol.range().low, symbol.range().high);
        if (count.evaluate(sizes) >= outputs)
            break;
    }
    return sizes;
}

} // namespace

std::vector<fused::kernel_plan> plan_contract(const chip& target, const fused::fused_kernel& source, bool general) {
    const contraction product{source};
    const expr outputs = product.core->get_shape().element_count();
    // Symbolic sizes get a tiling for each of a few ranges of outputs per multiprocessor: {at most, typical}.
    using bucket = std::pair<std::int64_t, std::int64_t>;
    const std::vector<bucket> buckets =
        general ? std::vector<bucket>{{0, 8192}} : std::vector<bucket>{{4096, 1024}, {24576, 8192}, {0, 131072}};

    std::vector<fused::kernel_plan> plans;
    tiling previous;
    for (const auto& [most, typical] : buckets) {
        const expr guard = most == 0 ? 1 : less_equal(outputs, most * target.multiprocessors);
        if (refuted(guard))
            continue;
        const tiling tile = choose_tiling(target, product, sizes_giving(product, typical * target.multiprocessors));
        if (tile != previous)
            plans.push_back({.generate = [&target, tile](fused::emitter& body) {
                return contract_generator{target, body, tile}.run();
            }});
        plans.back().guard = guard;
        previous = tile;
        if (proved(guard))
            break;
    }
    return plans;
}

} // namespace ingot::gpu
