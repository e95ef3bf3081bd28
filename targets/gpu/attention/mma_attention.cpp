// A block takes some rows of queries, and walks the keys that any of them sees. Keys and values pass through the ring;
// the scores stay in registers. In prefill the warps take different rows. With few rows, as in decoding, they take
// different keys, and meet in the epilogue.
#include "targets/gpu/attention/key_steps.hpp"
#include "targets/gpu/attention/mma_tiling.hpp"
#include "targets/gpu/attention/query_rows.hpp"
#include "targets/gpu/attention/softmax.hpp"
#include "targets/gpu/tile/pipeline.hpp"
#include <ingot/kernel_math.hpp>

#include <cmath>

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;

class mma_attention {
public:
    mma_attention(const chip& target, codegen::emitter& body, const attention_tiling& tiling)
        : problem_(body.source()), tiling_(tiling), with_keys_(attention_unit(target, problem_.type, true)),
          with_values_(attention_unit(target, problem_.type, false)),
          scores_(with_keys_.accumulators({tiling.rows, tiling.keys})),
          schedule_(target, problem_.grid(tiling.block_rows())),
          here_(target, body, tiling.warps() * target.warp_size, schedule_.blocks()),
          work_(problem_.work_at(here_, schedule_.place(here_), tiling.block_rows())),
          first_row_(here_.warp() % tiling.warps_down * tiling.rows), split_(here_.warp() / tiling.warps_down) {
        if (const matrix_unit deeper = with_keys_.deepened(target); tiling.depth % deeper.k == 0)
            with_keys_ = deeper;
        // Values of FP8 lie in that order already.
        if (with_values_.feeds_itself() && !problem_.is_quantized())
            with_values_ = with_values_.fed_by(scores_);
    }

    expr run() {
        const key_steps steps{here_, problem_, work_, {tiling_.block_rows(), tiling_.block_keys()}};
        std::vector<tile_loader> loaders{{here_,
                                          problem_.key_source,
                                          {tiling_.depth, tiling_.block_keys()},
                                          {here_.threads},
                                          with_keys_.b.transposed()}};
        if (!tiling_.has_values_in_keys)
            loaders.push_back({here_,
                               problem_.value_source,
                               {tiling_.width, tiling_.block_keys()},
                               {.threads = here_.threads, .wants_k_major = with_values_.instruction != nullptr},
                               with_values_.b});
        const expr first_column = tiling_.has_values_in_keys ? work_.first_column : 0;
        // The epilogue takes the ring's memory.
        const kernel::buffer memory = here_.code().shared(
            uint8_type, std::max(pipeline::bytes_for(loaders, tiling_.stages), tiling_.epilogue().shared_bytes()));
        pipeline ring{here_, loaders, {tiling_.stages}, memory};
        ring.aim(work_.entry, {0, work_.first_column});
        const mma_operand queries = start(ring, steps);

        const query_rows rows{here_, problem_, scores_, work_.entry, work_.first_row + first_row_};
        // A branch costs less than rescaling only where a lane has many outputs.
        const bool is_lazy = with_keys_.instruction != nullptr && tiling_.warps_across == 1 && tiling_.width > 64;
        online_softmax softmax{here_, problem_, scores_, is_lazy, rows.scales()};
        tile output = zeros(here_, with_values_.accumulators({tiling_.rows, tiling_.width}), float_type);
        const expr first_key = split_ * tiling_.keys;
        ring.for_each_stage(steps.count(), {softmax, output}, [&](const pipeline::stage& now) {
            const shared_tile keys = now[0].slice({0, first_key}, {tiling_.depth, tiling_.keys}).transposed();
            const shared_tile values = now.tiles.back().slice({first_column, first_key}, {tiling_.width, tiling_.keys});
            const key_stage place = steps.stage(now.step);
            const tile products = mma(here_, with_keys_, queries, keys, zeros(here_, scores_, float_type));
            const tile weights = softmax.update(rows.scores(products, place, first_key));
            output = mma(here_, with_values_, as_operand(weights), values, softmax.rescale(output));
        });
        write_results(output, softmax, memory);
        return schedule_.blocks();
    }

private:
    /// Starts the ring, and gives the warp's queries: in registers, if there is room.
    mma_operand start(pipeline& ring, const key_steps& steps) const {
        constexpr int most_registers = 32;
        tile_loader loader{
            here_, problem_.query_source, {tiling_.block_rows(), tiling_.depth}, {here_.threads}, with_keys_.a};
        const shared_tile all = loader.tile_at(here_.code().shared(uint8_type, loader.bytes()));
        loader.aim(work_.entry, work_.first_row, here_.thread);
        // Queries that are computed, as by a rotation, keep their threads waiting, so the keys set out first.
        const auto load_if = [&](bool is_computed) {
            if (is_computed == (loader.means() == load_means::registers))
                loader.load_in_loop({0}, all);
        };
        load_if(false);
        ring.start([&steps, beyond = tiling_.stages](const expr& step) { return steps.to_load(step, beyond); },
                   [&] { load_if(true); });

        shared_tile own = all.slice({first_row_}, {tiling_.rows, tiling_.depth});
        const tile_layout held = with_keys_.left(tiling_.rows, tiling_.depth);
        if (with_keys_.instruction == nullptr || with_keys_.is_split ||
            bytes_of(problem_.type, static_cast<int>(held.cells().size())) / 4 > most_registers)
            return own;
        return load(here_, own, held);
    }

    /// Where a lane's accumulators are no left operand, the weights pass through the warp's own shared memory.
    mma_operand as_operand(const tile& weights) const {
        if (with_values_.feeds_itself())
            return as_left_operand(with_values_, weights);
        const cell size{tiling_.warps() * tiling_.rows, tiling_.keys};
        const shared_tile all{
            here_.code().shared(problem_.type, size.row * size.column),
            shared_layout::for_accesses(problem_.type, size.row, size.column,
                                        std::array{access_of(*here_.target, with_values_.a, problem_.type, false)})};
        shared_tile own = all.slice({here_.warp() * tiling_.rows}, {tiling_.rows, tiling_.keys});
        store(here_, own, convert(weights, problem_.type));
        here_.sync_warp();
        return own;
    }

    void write_results(const tile& output, const online_softmax& softmax, const kernel::buffer& memory) const {
        epilogue results{here_, tiling_.epilogue(), output.layout(), memory};
        results.begin(problem_.window(here_, work_), {first_row_}, here_.warp(), split_);
        if (tiling_.warps_across == 1) {
            results.finish(output, 0, softmax.definer());
            return;
        }
        const kernel::buffer statistics = here_.code().shared(float_type, 2 * tiling_.warps() * tiling_.rows);
        const auto place = [&](const expr& split, const expr& row) {
            return here_.indices().evaluate((split * tiling_.rows + row) * 2);
        };
        const coordinates corner = scores_.corner(here_);
        const value total = softmax.total();
        for (int r = 0; r < total.lanes(); ++r)
            here_.when(equal(corner.column, 0), [&] {
                statistics.store(place(split_, corner.row + scores_.rows()[r]),
                                 kernel::concat({extract(softmax.maximum(), r), extract(total, r)}), {8});
            });
        results.finish(output, 0, [&](const output_vector& where, const std::vector<values>& outputs) {
            values of_splits;
            value top;
            for (int split = 0; split < tiling_.warps_across; ++split) {
                of_splits.push_back(statistics.load(place(split, where.in_tile.row), 2, {8}));
                top = split == 0 ? extract(of_splits[0], 0) : max(top, extract(of_splits.back(), 0));
            }
            value sum = here_.code().zero(float_type);
            value merged_total = sum;
            for (std::size_t split = 0; split < of_splits.size(); ++split) {
                const value share = kernel::exp(extract(of_splits[split], 0) - select(top == -HUGE_VAL, 0, top));
                sum = fma(outputs[0][split], share, sum);
                merged_total = fma(extract(of_splits[split], 1), share, merged_total);
            }
            problem_.define_results(*here_.body, where.at, sum, top, merged_total);
        });
    }

    attention_problem problem_;
    attention_tiling tiling_;
    matrix_unit with_keys_;
    matrix_unit with_values_;
    tile_layout scores_;
    tile_schedule schedule_;
    block here_;
    attention_work work_;
    /// The warp's, among the block's.
    expr first_row_;
    expr split_;
};

} // namespace

expr generate_mma_attention(const chip& target, codegen::emitter& body, const attention_tiling& tiling) {
    return mma_attention{target, body, tiling}.run();
}

} // namespace ingot::gpu
