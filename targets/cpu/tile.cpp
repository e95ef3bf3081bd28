// A tile is bound by arithmetic and leaves memory idle, so it also asks for what later work will need:
// the weights of the next layer, the next strip's rows, and what the epilogue touches.
#include "targets/cpu/tile.hpp"

#include "targets/cpu/prefetch.hpp"
#include <ingot/kernel_math.hpp>

namespace ingot::cpu {
namespace {

using kernel::value;
using kernel::values;

/// How many k one turn of the innermost loop takes. With one, its counting and prefetching slow the arithmetic.
constexpr int unrolled_depth = 4;

std::int64_t elements_in(std::int64_t bytes, element_type type) {
    return bytes / static_cast<std::int64_t>(size_of(type));
}

class tile_generator {
public:
    tile_generator(codegen::emitter& e, const product_tiling& tiling, const product_operands& operands,
                   const strip_work& strip, const expr& panel)
        : e_(&e), t_(&tiling), operands_(&operands), strip_(&strip), panel_number_(panel),
          panel_(operands.right.panel(strip.layer, strip.panels, panel)) {
        if (reads_weights_in_place())
            find_next_weights();
    }

    /// K is walked in as many parts as the tile has rows, which spreads the requests for those rows over its time.
    values multiply(std::span<const kernel::buffer> rows) const {
        const expr depth = strip_->layer.depth.end - strip_->layer.depth.begin;
        // Only the last strip has a lower tile, which is not worth more code.
        const int step = std::ssize(rows) == t_->tile.rows && !refuted(may_unroll_) ? unrolled_depth : 1;
        const bool are_steps_whole = t_->depth % step == 0 && t_->layer_depth % step == 0;
        expr walked = are_steps_whole ? depth : depth / step * step;
        if (step > 1)
            walked = select(may_unroll_, walked, 0);

        const expr length = ceil_div(depth, rows.size() * step) * step;
        const values zeros(rows.size() * t_->tile.vectors, e_->code().zero(t_->type, t_->tile.lanes));
        const values sums =
            loop(*e_, {0, rows.size()}, rows.size(), zeros, [&](const expr& part, const values& so_far) {
                prefetch_for_row(strip_->number * t_->tile.rows + part);
                return walk(rows, {part * length, min((part + 1) * length, walked)}, step, so_far);
            });
        return walked == depth ? sums : walk(rows, {walked, depth}, 1, sums);
    }

    /// Each layer is summed from zero and then added to the earlier ones, which keeps a long sum accurate.
    void keep(values sums) const {
        const tile_shape& tile = t_->tile;
        const kernel::buffer kept = strip_->sums.at(evaluate((panel_number_ - strip_->panels.begin) * tile.columns()));
        const auto place = [&](int i) {
            return i / tile.vectors * t_->group_columns() + i % tile.vectors * tile.lanes;
        };
        for (value& sum : sums)
            sum = cast(sum, t_->sum_type);
        const auto with_earlier_layers = [&] {
            values total;
            for (int i = 0; i < std::ssize(sums); ++i)
                total.push_back(sums[i] + kept.load(place(i), tile.lanes));
            return total;
        };
        if (t_->layers() != 1)
            sums = e_->code().branch(evaluate(strip_->layer.number) > 0, with_earlier_layers, [&] { return sums; });
        for (int i = 0; i < std::ssize(sums); ++i)
            kept.store(place(i), sums[i]);
    }

private:
    value evaluate(const expr& index) const { return e_->indices().evaluate(index); }
    bool reads_weights_in_place() const { return t_->right_route == operand_route::in_place; }

    /// After this layer of the panel comes its next layer, or the first one of its counterpart in the next group.
    /// The band's strips each ask for a share of that, at no more than a cache line for each k.
    void find_next_weights() {
        const strip_work& strip = *strip_;
        const expr is_last = t_->is_last_layer(strip.layer.number);
        const expr counterpart = min(panel_number_ + strip.panels.end - strip.panels.begin, t_->panels() - 1);
        const expr panel = hold(*e_, select(is_last, counterpart, panel_number_), t_->panels());
        const kernel::buffer next =
            operands_->right.in_place(strip.layer.batch, panel, select(is_last, 0, strip.layer.depth.end));

        const int width = t_->tile.columns();
        const std::int64_t line = elements_in(cache_line_bytes, next.type());
        const expr stride = min(ceil_div(width, strip.band.end - strip.band.begin), line);
        const expr share = min((strip.number - strip.band.begin) * stride, width - stride);
        next_weights_ = next.at(evaluate(share * t_->layer_depth));
        next_weights_stride_ = evaluate(stride);
        may_unroll_ = less_equal(stride * unrolled_depth, line);
    }

    void prefetch_for_row(const expr& row) const {
        const product_layer& layer = strip_->layer;
        const std::int64_t line = elements_in(cache_line_bytes, t_->type);
        when(*e_, t_->is_last_layer(layer.number), [&] {
            const expr held = operands_->left.row_or_last(row);
            for (std::int64_t column = 0; column < t_->tile.columns(); column += line)
                prefetch_position(*e_, matrix_index(layer.batch, held, panel_number_ * t_->tile.columns() + column));
        });
        if (t_->left_route != operand_route::in_place)
            return;
        when(*e_, equal(panel_number_, strip_->panels.begin), [&] {
            const kernel::buffer next = operands_->left.in_place(layer, row + t_->tile.rows);
            e_->code().loop(0, evaluate(layer.depth.end - layer.depth.begin), line,
                            [&](const value& k) { next.prefetch(k); });
        });
    }

    values walk(std::span<const kernel::buffer> rows, const index_range& depth, int step, const values& sums) const {
        return e_->code().loop(evaluate(depth.begin), evaluate(depth.end), step, sums,
                               [&](const value& k, values so_far) {
                                   if (reads_weights_in_place())
                                       next_weights_.prefetch(k * next_weights_stride_);
                                   for (int ahead = 0; ahead < step; ++ahead)
                                       so_far = add_products(rows, k, ahead, std::move(so_far));
                                   return so_far;
                               });
    }

    /// Adds the outer product of the column `k + ahead` of the strip and that row of the panel.
    values add_products(std::span<const kernel::buffer> rows, const value& k, int ahead, values sums) const {
        const tile_shape& tile = t_->tile;
        const std::int64_t stride = operands_->left.depth_stride();
        const kernel::buffer weights = panel_.at(k * tile.columns()).at(ahead * tile.columns());
        values right;
        for (int j = 0; j < tile.vectors; ++j)
            right.push_back(kernel::convert(weights.load(j * tile.lanes, tile.lanes), t_->type));
        for (std::size_t i = 0; i < rows.size(); ++i) {
            const value left = splat(rows[i].at(k * stride).load(ahead * stride), tile.lanes);
            for (std::size_t j = 0; j < right.size(); ++j)
                sums[i * right.size() + j] = fma(left, right[j], sums[i * right.size() + j]);
        }
        return sums;
    }

    codegen::emitter* e_;
    const product_tiling* t_;
    const product_operands* operands_;
    const strip_work* strip_;
    expr panel_number_;
    kernel::buffer panel_;
    kernel::buffer next_weights_;
    value next_weights_stride_;
    /// A turn asks for one cache line, so a band of few strips takes short turns to ask for all its next weights.
    expr may_unroll_ = 1;
};

} // namespace

void multiply_tile(codegen::emitter& e, const product_tiling& tiling, const product_operands& operands,
                   const strip_work& strip, std::span<const kernel::buffer> rows, const expr& panel) {
    const tile_generator tile(e, tiling, operands, strip, panel);
    tile.keep(tile.multiply(rows));
}

} // namespace ingot::cpu
