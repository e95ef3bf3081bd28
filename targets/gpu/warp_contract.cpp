// A block multiplies one tile. Its operands pass through a ring of stages in shared memory, and its sums go back
// through shared memory, so that the epilogue is written once, over whole vectors of a row, whatever instruction made
// the sums.
#include "src/ops/scaled_dot.hpp"
#include "targets/gpu/contract_epilogue.hpp"
#include "targets/gpu/pipeline.hpp"
#include "targets/gpu/warp_product.hpp"

#include <algorithm>
#include <utility>

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;

constexpr int band_tiles = 8;

class warp_generator {
public:
    warp_generator(const chip& target, fused::emitter& body, const tiling& tile)
        : product_(body.source()), tile_(tile), schedule_(product_, tile.m, tile.n, band_tiles * tile.m),
          here_(target, body, tile.warps() * target.warp_size, schedule_.count()),
          memory_(body.code().shared(uint8_type, shared_bytes_for(target, product_, tile))),
          corner_(schedule_.corner(here_.indices(), here_.number)) {}

    expr run() {
        for (std::size_t part = product_.parts(); part-- > 0;) {
            const contraction alone = product_.part(part);
            const warp_product warp{here_, alone, tile_};
            warp.store(product_.depth == 0 ? warp.zero_sums() : multiply(alone, warp), sums_of(part));
        }
        here_.barrier();
        contract_epilogue{here_, product_}.write(
            {corner_, tile_.m, tile_.n, here_.thread, here_.threads}, [&](const output_vector& where, int part) {
                return read_sum(sums_of(part), where.row, where.column, where.lanes);
            });
        return schedule_.count();
    }

private:
    kernel::buffer sums_of(std::size_t part) const {
        const element_type type = compute_type(product_.core->type());
        const std::int64_t last = shared_bytes_for(*here_.target, product_, tile_) -
                                  sum_matrix(tile_).elements() * static_cast<std::int64_t>(size_of(type));
        return memory_.at(part == 0 ? 0 : last).as(type);
    }

    values multiply(const contraction& product, const warp_product& warp) const {
        const kernel::buffer rings = memory_.as(product.left.ins->type());
        const kernel::buffer right_ring =
            rings.at(operand_matrix(*here_.target, product.left, tile_).elements() * tile_.stages);
        const operand_pipe left{here_, product, product.left, tile_, corner_.batch, corner_.m, rings};
        const operand_pipe right{here_, product, product.right, tile_, corner_.batch, corner_.n, right_ring};
        pipeline tiles{*here_.target, here_.code(), here_.indices(), tile_.stages,
                       [&](copier& copies, const expr& step, const expr& stage) {
                           left.start(copies, step, stage);
                           right.start(copies, step, stage);
                       }};

        // The loop carries the sums, and the fragments of its next step.
        values state = warp.zero_sums();
        const auto sum_count = std::ssize(state);
        const values first = warp.load(left, right, 0, 0);
        state.insert(state.end(), first.begin(), first.end());

        const expr steps = ceil_div(product_.depth, tile_.k);
        std::optional<block_scales> scales;
        if (product.core->is<op::scaled_dot>())
            scales = warp.scales_for(product.core, corner_);
        state = tiles.run(steps, state, [&](const expr& step, const expr& stage, const values& now) {
            const values totals(now.begin(), now.begin() + sum_count);
            // A stage lies within one block of scales, and is then summed on its own.
            const values loaded = scales ? scales->load(step * tile_.k / op::scaled_dot::depth_block) : values{};
            values sums = scales ? warp.zero_sums() : totals;
            values fragments(now.begin() + sum_count, now.end());
            // Fragments are loaded one step ahead of their use, also across the barrier between two stages.
            for (int i = 1; i < warp.steps(); ++i) {
                values next = warp.load(left, right, stage, i);
                sums = warp.multiply(std::exchange(fragments, std::move(next)), sums);
            }
            const bool waits_on_loads = tiles.waits_on_this_turn();
            if (waits_on_loads)
                sums = warp.multiply(fragments, sums);
            const values next = warp.load(left, right, tiles.advance(), 0);
            if (!waits_on_loads)
                sums = warp.multiply(fragments, sums);
            if (scales)
                sums = warp.add_scaled(totals, sums, scales->factors(loaded));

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

    contraction product_;
    tiling tile_;
    tile_schedule schedule_;
    block here_;
    kernel::buffer memory_;
    tile_corner corner_;
};

} // namespace

expr generate_warp_contract(const chip& target, fused::emitter& body, const tiling& tile) {
    return warp_generator{target, body, tile}.run();
}

} // namespace ingot::gpu
