// Each weight is used by only a few rows here, so it goes from its code to the sum without leaving the registers.
#include "src/ops/primitives.hpp"
#include "targets/cpu/cost.hpp"
#include "targets/cpu/generators.hpp"
#include "targets/cpu/loops.hpp"
#include "targets/cpu/tiling.hpp"

namespace ingot::cpu {
namespace {

/// Enough independent sums to hide the latency of an addition.
int lanes_for(const kernel::machine& machine) { return machine.vector_bytes; }

kernel::value sum_of_lanes(kernel::value x) {
    while (x.lanes() > 1)
        x = slice(x, 0, x.lanes() / 2) + slice(x, x.lanes() / 2, x.lanes() / 2);
    return x;
}

/// Sums all rows, which are at most `height`, with a panel's columns as the lanes.
class panel_generator {
public:
    panel_generator(codegen::emitter& e, const tile_shape& tile, int height)
        : e_(&e), core_(e.source().domain().cores().front()), columns_{core_->dims().back(), tile.columns()},
          vectors_(tile.vectors), height_(height), groups_(find_groups(e.source(), layer_depth)),
          sums_(e.code().local(float_type, std::int64_t{height} * columns_.lanes)) {}

    expr generate() const {
        std::vector<expr> dims(core_->dims().begin(), core_->dims().end() - 2);
        dims.push_back(columns_.steps());
        return share_out(*e_, dims, depth() * vectors_, [&](const tensor_index& batch, const index_range& panels) {
            loop_steps(*e_, columns_, panels, [&](const vector_step& panel) { do_panel(batch, panel); });
        });
    }

private:
    /// As in a tile, each layer of K is summed on its own.
    static constexpr std::int64_t layer_depth = 256;

    const expr& depth() const { return core_->input(0)->dims().back(); }
    const expr& rows() const { return core_->dims().end()[-2]; }

    void do_panel(const tensor_index& batch, const vector_step& panel) const {
        const int lanes = columns_.lanes;
        // One row alone takes turns between two sums, to hide their latency.
        const kernel::values zeros(std::max(height_, 2), e_->code().zero(float_type, lanes));
        for (int row = 0; row < height_; ++row)
            sums_.store(row * lanes, zeros.front());
        const expr layers = ceil_div(depth(), layer_depth);
        loop(*e_, {0, layers}, layers, [&](const expr& layer) {
            const kernel::values sums = loop_turns(
                *e_, groups_, {batch, panel.number * lanes, lanes},
                {layer * layer_depth, min((layer + 1) * layer_depth, depth())}, zeros,
                [&](const expr& first, const kernel::values& so_far) { return add_turn(batch, panel, first, so_far); });
            for (int i = 0; i < std::ssize(sums); ++i)
                sums_.store(i % height_ * lanes, sums_.load(i % height_ * lanes, lanes) + sums[i]);
        });
        loop(*e_, {0, rows()}, rows(), [&](const expr& row) {
            const codegen::position at{matrix_index(batch, row, panel.element), panel.valid};
            e_->define(core_, at, sums_.load(e_->indices().evaluate(row * lanes), lanes));
            e_->store_positions(at);
        });
    }

    kernel::values add_turn(const tensor_index& batch, const vector_step& panel, const expr& first,
                            kernel::values sums) const {
        for (int i = 0; i < groups_.turn; ++i) {
            const kernel::value w =
                e_->compute(core_->input(1), {matrix_index(batch, first + i, panel.element), panel.valid});
            for (int row = 0; row < height_; ++row) {
                const expr held = hold(*e_, min(row, rows() - 1), rows());
                kernel::value& sum = sums[height_ == 1 ? i % 2 : row];
                sum = fma(e_->compute(core_->input(0), {matrix_index(batch, held, first + i)}), w, sum);
            }
        }
        return sums;
    }

    codegen::emitter* e_;
    instruction_ref core_;
    vector_line columns_;
    int vectors_;
    int height_;
    weight_groups groups_;
    kernel::buffer sums_;
};

bool decodes_by_columns(const codegen::fused_kernel& source, int lanes) {
    instruction_ref weights = source.domain().cores().front()->input(1);
    const expr& depth = weights->dims().end()[-2];
    tensor_index index = index_symbols("@at", weights->dims());
    if (!proved(less_equal(lanes, depth)) || source.find_direct_read(weights, {index}))
        return false;
    index.end()[-2] = expr::index("@step", depth / lanes) * lanes + codegen::index_values::lane(lanes);
    return count_scattered(reads_for(source, weights, index), lanes) == 0;
}

/// For codes that are not packed as panels. The lanes lie along K.
expr sum_by_columns(codegen::emitter& e) {
    instruction_ref core = e.source().domain().cores().front();
    const vector_line line{core->input(0)->dims().back(), lanes_for(e.code().target())};
    return share_out(e, core->dims(), line.length, [&](const tensor_index& outer, const index_range& columns) {
        const tensor_index batch(outer.begin(), outer.end() - 1);
        loop(e, columns, core->dims().back(), [&](const expr& column) {
            const auto add_products = [&](const vector_step& k, const kernel::values& sums) {
                const kernel::value x =
                    e.compute(core->input(0), {matrix_index(batch, outer.back(), k.element), k.valid});
                const kernel::value w = e.compute(core->input(1), {matrix_index(batch, k.element, column), k.valid});
                const kernel::value next = fma(x, w, sums[0]);
                return kernel::values{proved(k.valid) ? next : select(e.indices().test(k.valid), next, sums[0])};
            };
            const codegen::position at{matrix_index(batch, outer.back(), column)};
            const kernel::value zero = e.code().zero(float_type, line.lanes);
            e.define(core, at, sum_of_lanes(loop_steps(e, line, line.all(), {zero}, add_products)[0]));
            e.store_positions(at);
        });
    });
}

} // namespace

std::vector<codegen::kernel_plan> plan_decoding_contract(const codegen::fused_kernel& source,
                                                         const kernel::machine& machine) {
    instruction_ref core = source.domain().cores().front();
    if (!core->is<op::dot>() || compute_type(core->type()) != float_type)
        return {};
    const expr& rows = core->dims().end()[-2];
    const tile_shape tile = choose_tile(machine, core->type(), core->dims().back());
    if (!decodes_by_panels(source, tile)) {
        if (!decodes_by_columns(source, lanes_for(machine)))
            return {};
        return {{less_equal(rows, 2), sum_by_columns}};
    }
    std::vector<codegen::kernel_plan> plans;
    for (const std::int64_t most : {1, 4}) {
        const auto height = static_cast<int>(std::min(most, rows.range().high));
        plans.push_back({both(less(0, rows), less_equal(rows, most)),
                         [=](codegen::emitter& e) { return panel_generator(e, tile, height).generate(); }});
    }
    return plans;
}

} // namespace ingot::cpu
