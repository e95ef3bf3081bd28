#include "targets/cpu/window_reduce.hpp"

#include "src/ops/primitives.hpp"
#include "targets/codegen/reduction.hpp"
#include "targets/cpu/seams.hpp"
#include "targets/cpu/sweep.hpp"

#include <algorithm>
#include <bit>

namespace ingot::cpu {
namespace {

using codegen::position;
using kernel::value;
using kernel::values;

/// Without shared reads, a longer row gains nothing here, and is summed more accurately in parts.
constexpr std::int64_t most_unshared_terms = 256;
/// The most instructions that an unrolled line of a window may have.
constexpr std::int64_t most_unrolled = 512;
/// With more, a line of their windows would not stay in registers.
constexpr int most_pixels = 6;

/// `count` neighbours along one of the rows' dimensions read the same vectors.
struct shared_reads {
    std::size_t dim = 0;
    int count = 1;
};

/// Filters share their image, if that has the lanes. Otherwise pixels share the filters, and the overlap of their
/// windows.
shared_reads find_shared_reads(const codegen::fused_kernel& source, int most) {
    const codegen::row_layout layout(source);
    const tensor_index row = index_symbols("@row", layout.row_dims());
    const tensor_index column = index_symbols("@column", layout.column_dims());
    accesses reads = accesses_of(source, layout.index(row, column));
    std::erase_if(reads, [&](const element_access& each) {
        const auto moves = [&](const expr& i) { return each.offset.depends_on(i); };
        return !each.tensor->is_parameter() || !moves(row.back()) || std::ranges::none_of(column, moves);
    });
    const auto sharers = [&](std::size_t d) {
        return std::ranges::count_if(reads,
                                     [&](const element_access& each) { return !each.offset.depends_on(row[d]); });
    };
    for (std::size_t d = row.size() - 1; d-- > 0 && !reads.empty();) {
        const expr& extent = layout.row_dims()[d];
        if (extent.is_constant() && sharers(d) == std::ssize(reads))
            for (int count = most; count > 1; --count)
                if (extent.constant() % count == 0)
                    return {d, count};
    }
    if (row.size() < 2 || sharers(row.size() - 2) == 0)
        return {};
    const expr& pixels = layout.row_dims().end()[-2];
    const std::int64_t widest = std::min(most, most_pixels);
    if (!pixels.is_constant())
        return {};
    return {row.size() - 2, static_cast<int>(ceil_div(pixels, ceil_div(pixels, widest)).constant())};
}

class window_generator {
public:
    explicit window_generator(codegen::emitter& e)
        : e_(&e), layout_(e.source()), shared_(find_shared_reads(e.source(), most_accumulators() * 3 / 4)) {}

    expr generate() {
        std::vector<expr> dims = layout_.row_dims();
        dims[shared_.dim] = ceil_div(dims[shared_.dim], shared_.count);
        const tensor_index column = index_symbols("@column", layout_.column_dims());
        const auto touched = [&](const tensor_index& at) {
            return accesses_of(e_->source(), layout_.index(first_of(at), column));
        };
        const int native = native_lanes(e_->code().target());
        const int vectors = std::min(4, static_cast<int>(std::bit_floor(1U * most_accumulators() / shared_.count)));
        const sweep walk = cheapest_sweep(dims, {native, native * vectors, cost_of_terms(e_->source()) * shared_.count,
                                                 touched, layout_.columns().constant(), has_seams(e_->source())});
        lanes_ = walk.lanes;
        return share_out(*e_, walk, walk.step_cost * layout_.columns(), [&](const position& row) { do_rows(row); });
    }

private:
    int most_accumulators() const { return e_->code().target().vector_registers / 2; }

    /// The first of a block's neighbours. A last block that would not be full overlaps the one before.
    tensor_index first_of(tensor_index block) const {
        const expr& extent = layout_.row_dims()[shared_.dim];
        const expr first = block[shared_.dim] * shared_.count;
        block[shared_.dim] = extent % shared_.count == 0 ? first : min(first, extent - shared_.count);
        return block;
    }

    position at(const position& first, int i, const tensor_index& column) const {
        tensor_index row = first.index;
        row[shared_.dim] = row[shared_.dim] + i;
        return {layout_.index(row, column), first.valid};
    }

    value combine(instruction_ref core, const value& total, const position& where) const {
        instruction_ref term = core->input(0);
        if (core->name() != "reduce_sum" || term->name() != "mul" || !is_float(term->type()))
            return codegen::reduction_combine(core, total, e_->compute_in_domain(term, where));
        const value left = e_->compute_in_domain(term->input(0), where);
        return fma(left, e_->compute_in_domain(term->input(1), where), total);
    }

    values reduce(instruction_ref core, const position& row) const {
        std::vector<expr> outer = layout_.column_dims();
        const std::int64_t line = outer.back().constant();
        const std::int64_t vectors = std::max(lanes_ / native_lanes(e_->code().target()), 1);
        const bool unrolls =
            line * shared_.count * vectors * cost_of_terms(e_->source()) <= most_unrolled && line <= 11;
        if (unrolls)
            outer.back() = 1;
        const values start(shared_.count, splat(codegen::reduction_identity(e_->code(), core), lanes_));
        return loop_nest(*e_, outer, start, [&](tensor_index column, values totals) {
            for (std::int64_t k = 0; k < (unrolls ? line : 1); ++k) {
                column.back() = unrolls ? k : column.back();
                for (int i = 0; i < shared_.count; ++i)
                    totals[i] = combine(core, totals[i], at(row, i, column));
            }
            return totals;
        });
    }

    void do_rows(const position& block) const {
        const position row{first_of(block.index), block.valid};
        const tensor_index first(layout_.column_dims().size());
        for (instruction_ref core : e_->source().domain().cores()) {
            const values totals = reduce(core, row);
            for (int i = 0; i < shared_.count; ++i)
                e_->define(core, at(row, i, first), totals[i]);
        }
        const expr overlap = block.index[shared_.dim] * shared_.count - row.index[shared_.dim];
        for (int i = 0; i < shared_.count; ++i)
            when(*e_, less_equal(overlap, i), [&] { e_->store_rows(at(row, i, first)); });
    }

    codegen::emitter* e_;
    codegen::row_layout layout_;
    shared_reads shared_;
    int lanes_ = 1;
};

} // namespace

bool reduces_windows(const codegen::fused_kernel& source) {
    const codegen::row_layout layout(source);
    for (std::size_t i = 0; i < source.outputs().size(); ++i)
        if (!source.is_per_row(i))
            return false;
    if (layout.row_dims().empty() || !layout.columns().is_constant() || layout.columns().constant() < 2)
        return false;
    const std::int64_t terms = layout.columns().constant();
    return terms <= most_unshared_terms || (terms <= most_window_terms && layout.column_dims().size() > 1 &&
                                            std::ranges::all_of(layout.column_dims(), [](const expr& dim) {
                                                return dim.constant() <= most_unshared_terms;
                                            }));
}

expr generate_window_reduce(codegen::emitter& e) { return window_generator{e}.generate(); }

} // namespace ingot::cpu
