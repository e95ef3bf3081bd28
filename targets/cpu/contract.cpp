// The loops of a product, from the outside in: batch, band, group, layer, strip, panel, word. tiling.hpp explains them.
// The unit that is shared out is one panel of one band. A call joins the panels that it is given into groups, so few
// threads get large groups and many threads all get work.
#include "targets/cpu/amx.hpp"
#include "targets/cpu/generators.hpp"

namespace ingot::cpu {
namespace {

/// Part `i` of `whole` cut into `parts` that differ by at most one.
index_range even_part(codegen::emitter& e, const index_range& whole, const expr& extent, const expr& parts,
                      const expr& i) {
    if (parts == 1)
        return whole;
    const expr count = whole.end - whole.begin;
    return {hold(e, whole.begin + count * i / parts, extent),
            hold(e, whole.begin + count * (i + 1) / parts, extent + 1)};
}

class contract_generator {
public:
    contract_generator(codegen::emitter& e, int amx_words)
        : e_(&e), t_(tile_product(e, amx_words)), operands_{{e, t_}, {e, t_}},
          kept_strips_(t_.layers() == 1 ? 1 : t_.band_strips),
          sums_(e.code().local(t_.sum_type, kept_strips_ * t_.tile.rows * t_.group_columns())) {
        if (t_.amx_words != 0)
            tiny_tiles_ = e.code().local(bool_type, t_.band_strips * t_.group_panels);
    }

    expr generate() {
        const expr bands = ceil_div(t_.strips(), t_.band_strips);
        std::vector<expr> dims = t_.batch;
        dims.push_back(bands);
        dims.push_back(t_.panels());
        // A strip costs the time of a whole one however few rows it has, since its panel must come from memory.
        constexpr std::int64_t epilogue_cost = 16;
        const expr cost =
            min(t_.strips(), t_.band_strips) * t_.tile.rows * t_.tile.vectors * (t_.words(t_.depth) + epilogue_cost);
        if (t_.amx_words != 0)
            configure_amx(e_->code(), t_);
        expr blocks = share_out(*e_, dims, cost, [&](const tensor_index& outer, const index_range& panels) {
            const tensor_index batch(outer.begin(), outer.end() - 1);
            const index_range strips = even_part(*e_, {0, t_.strips()}, t_.strips(), bands, outer.back());
            const bool one_group = proved(less_equal(t_.panels(), t_.group_panels));
            const expr groups = one_group ? 1 : ceil_div(panels.end - panels.begin, t_.group_panels);
            loop(*e_, {0, groups}, t_.panels(), [&](const expr& group) {
                do_group(batch, strips, even_part(*e_, panels, t_.panels(), groups, group));
            });
        });
        if (t_.amx_words != 0)
            release_amx(e_->code());
        return blocks;
    }

private:
    kernel::value evaluate(const expr& index) const { return e_->indices().evaluate(index); }

    void do_group(const tensor_index& batch, const index_range& strips, const index_range& panels) const {
        loop(*e_, {0, t_.layers()}, t_.layers(), [&](const expr& number) {
            const expr begin = number * t_.layer_depth;
            const bool is_full = t_.depth.is_constant() && t_.depth % t_.layer_depth == 0;
            const expr end = is_full ? begin + t_.layer_depth : min(begin + t_.layer_depth, t_.depth);
            const product_layer layer{batch, number, {begin, end}};
            fill_group(*e_, t_, operands_.right, layer, panels);
            loop(*e_, strips, t_.strips(), [&](const expr& strip) {
                const expr kept = kept_strips_ == 1 ? 0 : strip - strips.begin;
                do_strip({layer, panels, strips, strip, sums_.at(evaluate(kept * t_.tile.rows * t_.group_columns())),
                          tiny_tiles_});
            });
        });
    }

    void do_strip(const strip_work& strip) const {
        const expr first_row = strip.number * t_.tile.rows;
        const expr rows = min(t_.rows - first_row, t_.tile.rows);
        const int unit = t_.row_unit();
        const expr height = ceil_div(rows, unit) * unit;
        const std::vector<kernel::buffer> left = operands_.left.fill(strip.layer, first_row, height);
        const auto multiply = t_.amx_words != 0 ? multiply_strip_by_amx : multiply_strip;
        for (int tile_rows = t_.tile.rows; tile_rows > 0; tile_rows -= unit) {
            when(*e_, may_have_height(tile_rows) ? equal(height, tile_rows) : 0,
                 [&] { multiply(*e_, t_, operands_, strip, std::span{left}.first(tile_rows)); });
        }
        when(*e_, t_.is_last_layer(strip.layer.number), [&] {
            loop(*e_, {first_row, first_row + rows}, t_.rows, [&](const expr& row) {
                finish_row(strip, row, strip.sums.at(evaluate((row - first_row) * t_.group_columns())));
            });
        });
    }

    bool may_have_height(int height) const {
        const int unit = t_.row_unit();
        if (height == t_.tile.rows && !refuted(less_equal(height, t_.rows)))
            return true;
        return !refuted(equal(ceil_div(t_.rows % t_.tile.rows, unit) * unit, height));
    }

    /// The epilogue, emitted once for all heights of tile.
    void finish_row(const strip_work& strip, const expr& row, const kernel::buffer& sums) const {
        const vector_line line{t_.columns, t_.epilogue_lanes};
        const int per_panel = t_.tile.columns() / line.lanes;
        const index_range steps{strip.panels.begin * per_panel, min(strip.panels.end * per_panel, line.steps())};
        loop_steps(*e_, line, steps, [&](const vector_step& step) {
            const codegen::position at{matrix_index(strip.layer.batch, row, step.element), step.valid};
            const kernel::value sum = sums.load(evaluate((step.number - steps.begin) * line.lanes), line.lanes);
            e_->define(e_->source().domain().cores().front(), at, sum);
            e_->store_positions(at);
        });
    }

    codegen::emitter* e_;
    product_tiling t_;
    product_operands operands_;
    /// With several layers, the sums of a whole band wait for the next one.
    std::int64_t kept_strips_;
    kernel::buffer sums_;
    kernel::buffer tiny_tiles_;
};

} // namespace

std::vector<codegen::kernel_plan> plan_contract(const codegen::fused_kernel& source, const kernel::machine& machine) {
    const auto generator = [](int amx_words) {
        return [amx_words](codegen::emitter& e) { return contract_generator(e, amx_words).generate(); };
    };
    instruction_ref core = source.domain().cores().front();
    const int amx_words = amx_words_for(machine, core);
    // One strip of vectors keeps up with the weights' way from memory.
    const int few_rows = choose_tile(machine, core->type(), core->dims().back()).rows;
    return {{amx_words == 0 ? 1 : less_equal(core->dims().end()[-2], few_rows), generator(0)},
            {1, generator(amx_words)}};
}

} // namespace ingot::cpu
