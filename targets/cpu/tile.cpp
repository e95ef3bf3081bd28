// A tile is bound by arithmetic and leaves memory idle, so it also asks for what later work will need:
// the weights of the next layer, the next strip's rows, and what the epilogue touches.
#include "targets/cpu/tile.hpp"

#include "targets/cpu/prefetch.hpp"

namespace ingot::cpu {
namespace {

using kernel::value;
using kernel::values;

/// How many words one turn of the innermost loop takes. With one, its counting and prefetching slow the arithmetic.
constexpr int unrolled_depth = 4;

std::int64_t elements_in(std::int64_t bytes, element_type type) {
    return bytes / static_cast<std::int64_t>(size_of(type));
}

/// The others need registers for what lies between their steps, and would spill sums if they were unrolled.
bool is_one_instruction(const dot_instruction& instruction) {
    return instruction.what != dot_instruction::kind::vpmaddwd &&
           instruction.what != dot_instruction::kind::fma_of_pairs;
}

bool may_flush(const product_tiling& tiling) { return tiling.instruction.what == dot_instruction::kind::vdpbf16ps; }

/// A single strip waits for memory, and would only lose by a search of the weights for tiny values.
expr is_worth_searching(const product_tiling& tiling) {
    return tiling.amx_words != 0 ? 1 : less(tiling.tile.rows, tiling.rows);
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
    values multiply(const dot_instruction& instruction, std::span<const kernel::buffer> rows) const {
        const expr depth = t_->words(strip_->layer.depth.end - strip_->layer.depth.begin);
        // Only the last strip has a lower tile, which is not worth more code.
        const bool is_usual = std::ssize(rows) == t_->tile.rows && is_one_instruction(instruction);
        const int step = is_usual && !refuted(may_unroll_) ? unrolled_depth : 1;
        const bool are_steps_whole = t_->words(t_->depth) % step == 0 && t_->words(t_->layer_depth) % step == 0;
        expr walked = are_steps_whole ? depth : depth / step * step;
        if (step > 1)
            walked = select(may_unroll_, walked, 0);

        const expr length = ceil_div(depth, rows.size() * step) * step;
        const values zeros(rows.size() * t_->tile.vectors, e_->code().zero(instruction.sum, t_->tile.lanes));
        const values sums =
            loop(*e_, {0, rows.size()}, rows.size(), zeros, [&](const expr& part, const values& so_far) {
                prefetch_for_row(strip_->number * t_->tile.rows + part);
                return walk(instruction, rows, {part * length, min((part + 1) * length, walked)}, step, so_far);
            });
        return walked == depth ? sums : walk(instruction, rows, {walked, depth}, 1, sums);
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
    /// The band's strips each ask for a share of that, at no more than a cache line for each word.
    void find_next_weights() {
        const strip_work& strip = *strip_;
        const expr is_last = t_->is_last_layer(strip.layer.number);
        const expr counterpart = min(panel_number_ + strip.panels.end - strip.panels.begin, t_->panels() - 1);
        const expr panel = hold(*e_, select(is_last, counterpart, panel_number_), t_->panels());
        const kernel::buffer next =
            operands_->right.in_place(strip.layer.batch, panel, select(is_last, 0, strip.layer.depth.end));

        const int width = t_->tile.columns() * t_->instruction.depth;
        const std::int64_t line = elements_in(cache_line_bytes, next.type());
        const expr stride = min(ceil_div(width, strip.band.end - strip.band.begin), line);
        const expr share = min((strip.number - strip.band.begin) * stride, width - stride);
        next_weights_ = next.at(evaluate(share * t_->words(t_->layer_depth)));
        next_weights_stride_ = evaluate(stride);
        may_unroll_ = less_equal(stride * unrolled_depth, line);
    }

    void prefetch_for_row(const expr& row) const {
        const product_layer& layer = strip_->layer;
        when(*e_, t_->is_last_layer(layer.number), [&] {
            const std::int64_t line = cache_line_bytes / e_->source().element_sizes().second;
            const expr held = operands_->left.row_or_last(row);
            for (std::int64_t column = 0; column < t_->tile.columns(); column += line)
                prefetch_position(*e_, matrix_index(layer.batch, held, panel_number_ * t_->tile.columns() + column));
        });
        if (t_->left_route != operand_route::in_place)
            return;
        when(*e_, equal(panel_number_, strip_->panels.begin), [&] {
            const kernel::buffer next = operands_->left.in_place(layer, row + t_->tile.rows);
            e_->code().loop(0, evaluate(layer.depth.end - layer.depth.begin),
                            elements_in(cache_line_bytes, next.type()), [&](const value& k) { next.prefetch(k); });
        });
    }

    values walk(const dot_instruction& instruction, std::span<const kernel::buffer> rows, const index_range& words,
                int step, const values& sums) const {
        return e_->code().loop(evaluate(words.begin), evaluate(words.end), step, sums,
                               [&](const value& word, values so_far) {
                                   if (reads_weights_in_place())
                                       next_weights_.prefetch(word * next_weights_stride_);
                                   for (int ahead = 0; ahead < step; ++ahead)
                                       so_far = add_products(instruction, rows, word, ahead, std::move(so_far));
                                   return so_far;
                               });
    }

    /// Adds the outer product of the words `word + ahead` of the strip's rows and of the panel's columns.
    values add_products(const dot_instruction& instruction, std::span<const kernel::buffer> rows, const value& word,
                        int ahead, values sums) const {
        const tile_shape& tile = t_->tile;
        const std::int64_t stride = operands_->left.word_stride();
        const int lanes = t_->deep_lanes();
        const kernel::buffer weights = panel_.at(word * (tile.vectors * lanes)).at(ahead * tile.vectors * lanes);
        values right;
        for (int j = 0; j < tile.vectors; ++j)
            right.push_back(instruction.widen_right(weights.load(j * lanes, lanes)));
        for (std::size_t i = 0; i < rows.size(); ++i) {
            const value left = instruction.broadcast_left(rows[i].at(word * stride).at(ahead * stride), tile.lanes);
            for (std::size_t j = 0; j < right.size(); ++j)
                sums[i * right.size() + j] = instruction.add_products(left, right[j], sums[i * right.size() + j]);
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

void fill_group(codegen::emitter& e, const product_tiling& tiling, const right_group& right, const product_layer& layer,
                const index_range& panels) {
    right.fill(layer, panels);
    if (may_flush(tiling))
        when(e, is_worth_searching(tiling), [&] { right.find_tiny_values(layer, panels); });
}

void multiply_strip(codegen::emitter& e, const product_tiling& tiling, const product_operands& operands,
                    const strip_work& strip, std::span<const kernel::buffer> rows) {
    kernel::function& f = e.code();
    const auto unless = [&](const value& is_known, const std::function<value()>& ask) {
        return f.branch(is_known, [&] { return values{is_known}; }, [&] { return values{ask()}; })[0];
    };
    value strip_needs_fma;
    if (may_flush(tiling))
        strip_needs_fma = unless(!e.indices().test(is_worth_searching(tiling)),
                                 [&] { return operands.left.has_tiny_values(strip.layer, rows); });

    loop(e, strip.panels, tiling.panels(), [&](const expr& panel) {
        const tile_generator tile(e, tiling, operands, strip, panel);
        // Each side keeps its own sums. If they met, the one that is short of registers would spill the other's too.
        const auto add_layer = [&](const dot_instruction& instruction) {
            tile.keep(tile.multiply(instruction, rows));
            return values{};
        };
        if (!may_flush(tiling)) {
            add_layer(tiling.instruction);
            return;
        }
        dot_instruction by_fma = tiling.instruction;
        by_fma.what = dot_instruction::kind::fma_of_pairs;
        const value needs_fma =
            unless(strip_needs_fma, [&] { return operands.right.has_tiny_values(strip.panels, panel); });
        f.branch(needs_fma, [&] { return add_layer(by_fma); }, [&] { return add_layer(tiling.instruction); });
    });
}

} // namespace ingot::cpu
