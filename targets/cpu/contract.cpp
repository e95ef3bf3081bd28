// The loops of a product, from the outside in: batch, band, group, layer, strip, panel, k. tiling.hpp explains them.
// The unit that is shared out is one panel of one band. A call joins the panels that it is given into groups, so few
// threads get large groups and many threads all get work.
#include "targets/cpu/generators.hpp"
#include "targets/cpu/operands.hpp"
#include "targets/kernel/math.hpp"

namespace ingot::cpu {
namespace {

using kernel::value;
using kernel::values;

constexpr std::int64_t cache_line_bytes = 64;
/// How far ahead of the tile its panel is asked for, to cover the latency of memory.
constexpr std::int64_t prefetch_bytes = 4096;

/// Part `i` of `whole` cut into `parts` that differ by at most one.
index_range even_part(fused::emitter& e, const index_range& whole, const expr& extent, const expr& parts,
                      const expr& i) {
    if (parts == 1)
        return whole;
    const expr count = whole.end - whole.begin;
    return {hold(e, whole.begin + count * i / parts, extent),
            hold(e, whole.begin + count * (i + 1) / parts, extent + 1)};
}

/// Where a strip's tiles lie.
struct strip_work {
    product_layer layer;
    index_range panels;
    /// The strip's first row, and how many it has.
    expr first_row;
    expr rows;
    /// The strip's sums for the group, row by row.
    kernel::buffer sums;
};

class contract_generator {
public:
    explicit contract_generator(fused::emitter& e)
        : e_(&e), t_(tile_product(e)), left_(e, t_), right_(e, t_), sums_stride_(t_.group_panels * t_.tile.columns()),
          kept_strips_(t_.layers() == 1 ? 1 : t_.band_strips),
          sums_(e.code().local(t_.type, kept_strips_ * t_.tile.rows * sums_stride_)) {}

    expr generate() {
        const expr bands = ceil_div(t_.strips(), t_.band_strips);
        std::vector<expr> dims = t_.batch;
        dims.push_back(bands);
        dims.push_back(t_.panels());
        // A strip costs the time of a whole one however few rows it has, since its panel must come from memory.
        constexpr std::int64_t epilogue_cost = 16;
        const expr cost =
            min(t_.strips(), t_.band_strips) * t_.tile.rows * t_.tile.vectors * (t_.depth + epilogue_cost);
        return share_out(*e_, dims, cost, [&](const tensor_index& outer, const index_range& panels) {
            const tensor_index batch(outer.begin(), outer.end() - 1);
            const index_range strips = even_part(*e_, {0, t_.strips()}, t_.strips(), bands, outer.back());
            const bool one_group = proved(less_equal(t_.panels(), t_.group_panels));
            const expr groups = one_group ? 1 : ceil_div(panels.end - panels.begin, t_.group_panels);
            loop(*e_, {0, groups}, t_.panels(), [&](const expr& group) {
                do_group(batch, strips, even_part(*e_, panels, t_.panels(), groups, group));
            });
        });
    }

private:
    value evaluate(const expr& index) const { return e_->indices().evaluate(index); }

    void do_group(const tensor_index& batch, const index_range& strips, const index_range& panels) const {
        loop(*e_, {0, t_.layers()}, t_.layers(), [&](const expr& number) {
            const expr begin = number * t_.layer_depth;
            const bool is_full = t_.depth.is_constant() && t_.depth % t_.layer_depth == 0;
            const expr end = is_full ? begin + t_.layer_depth : min(begin + t_.layer_depth, t_.depth);
            const product_layer layer{batch, number, {begin, end}};
            right_.fill(layer, panels);
            loop(*e_, strips, t_.strips(), [&](const expr& strip) {
                const expr first_row = strip * t_.tile.rows;
                const expr kept = kept_strips_ == 1 ? 0 : strip - strips.begin;
                do_strip({layer, panels, first_row, min(t_.rows - first_row, t_.tile.rows),
                          sums_.at(evaluate(kept * t_.tile.rows * sums_stride_))});
            });
        });
    }

    void do_strip(const strip_work& strip) const {
        const int unit = t_.tile.row_unit();
        const expr height = ceil_div(strip.rows, unit) * unit;
        left_.fill(strip.layer, strip.first_row, height);
        for (int rows = t_.tile.rows; rows > 0; rows -= unit) {
            if (!may_have_height(rows))
                continue;
            when(*e_, equal(height, rows), [&] {
                loop(*e_, strip.panels, t_.panels(), [&](const expr& panel) { do_tile(strip, panel, rows); });
            });
        }
        when(*e_, equal(strip.layer.number, t_.layers() - 1), [&] { finish_strip(strip); });
    }

    bool may_have_height(int height) const {
        const int unit = t_.tile.row_unit();
        if (height == t_.tile.rows && !refuted(less_equal(height, t_.rows)))
            return true;
        return !refuted(equal(ceil_div(t_.rows % t_.tile.rows, unit) * unit, height));
    }

    /// Adds the outer product of one column of the strip and one row of the panel.
    void add_products(const kernel::buffer& panel, const value& k, values& sums) const {
        const tile_shape& tile = t_.tile;
        const kernel::buffer row = panel.at(k * tile.columns());
        const auto element_bytes = static_cast<std::int64_t>(size_of(panel.type()));
        if (t_.right_route == operand_route::in_place)
            for (std::int64_t line = 0; line < tile.columns() * element_bytes; line += cache_line_bytes)
                row.prefetch((prefetch_bytes + line) / element_bytes);
        values right;
        for (int j = 0; j < tile.vectors; ++j)
            right.push_back(kernel::convert(row.load(j * tile.lanes, tile.lanes), t_.type));
        for (std::size_t i = 0; i < sums.size(); i += right.size()) {
            const value left = splat(left_.element(static_cast<int>(i / right.size()), k), tile.lanes);
            for (std::size_t j = 0; j < right.size(); ++j)
                sums[i + j] = fma(left, right[j], sums[i + j]);
        }
    }

    void do_tile(const strip_work& strip, const expr& panel_number, int rows) const {
        const tile_shape& tile = t_.tile;
        kernel::function& f = e_->code();
        const kernel::buffer panel = right_.panel(strip.layer, strip.panels, panel_number);
        const values zeros(static_cast<std::size_t>(rows * tile.vectors), f.zero(t_.type, tile.lanes));
        const value depth = evaluate(strip.layer.depth.end - strip.layer.depth.begin);
        values sums = f.loop(0, depth, 1, zeros, [&](const value& k, values next) {
            add_products(panel, k, next);
            return next;
        });

        // Each layer is summed from zero and then added, which keeps a long sum accurate.
        const kernel::buffer kept = strip.sums.at(evaluate((panel_number - strip.panels.begin) * tile.columns()));
        const auto place = [&](int i) { return i / tile.vectors * sums_stride_ + i % tile.vectors * tile.lanes; };
        const auto with_earlier_layers = [&] {
            values total;
            for (int i = 0; i < std::ssize(sums); ++i)
                total.push_back(sums[i] + kept.load(place(i), tile.lanes));
            return total;
        };
        if (t_.layers() != 1)
            sums = f.branch(evaluate(strip.layer.number) > 0, with_earlier_layers, [&] { return sums; });
        for (int i = 0; i < std::ssize(sums); ++i)
            kept.store(place(i), sums[i]);
    }

    void finish_strip(const strip_work& strip) const {
        instruction_ref core = e_->source().domain().cores().front();
        const vector_line line{t_.columns, t_.epilogue_lanes};
        const int per_panel = t_.tile.columns() / line.lanes;
        const index_range steps{strip.panels.begin * per_panel, min(strip.panels.end * per_panel, line.steps())};
        loop(*e_, {strip.first_row, strip.first_row + strip.rows}, t_.rows, [&](const expr& row) {
            loop_steps(*e_, line, steps, [&](const vector_step& step) {
                const fused::position at{matrix_index(strip.layer.batch, row, step.element), step.valid};
                const expr place = (row - strip.first_row) * sums_stride_ + (step.number - steps.begin) * line.lanes;
                e_->define(core, at, strip.sums.load(evaluate(place), line.lanes));
                e_->store_positions(at);
            });
        });
    }

    fused::emitter* e_;
    product_tiling t_;
    left_strip left_;
    right_group right_;
    std::int64_t sums_stride_;
    /// With several layers, the sums of a whole band wait for the next one.
    std::int64_t kept_strips_;
    kernel::buffer sums_;
};

} // namespace

expr generate_contract(fused::emitter& e) { return contract_generator(e).generate(); }

} // namespace ingot::cpu
