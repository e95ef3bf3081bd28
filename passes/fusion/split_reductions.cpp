#include "passes/fusion/split_reductions.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "passes/analysis/memory_order.hpp"
#include "passes/analysis/paired_reductions.hpp"
#include "src/ops/term.hpp"

#include <ingot/builder.hpp>

#include <algorithm>

namespace ingot::passes {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// A reduction's input with the reduced dimensions last.
struct rows_of {
    explicit rows_of(instruction_ref reduction) {
        const std::vector<expr>& dims = reduction->input(0)->dims();
        const std::vector<bool> reduced = reduction->as<op::reduce>().reduced(dims.size());
        std::vector<std::int64_t> last;
        for (std::size_t i = 0; i < dims.size(); ++i) {
            (reduced[i] ? last : order).push_back(static_cast<std::int64_t>(i));
            if (reduced[i])
                length = length * dims[i];
            else
                kept.push_back(dims[i]);
            if (dims[i] != 1)
                contiguous = reduced[i];
        }
        order.insert(order.end(), last.begin(), last.end());
    }

    /// Has parts cut from the rows as they will lie in memory, which need not be in the order of their dimensions.
    void follow_layout(instruction_ref input) {
        const std::optional<innermost_axis> innermost = estimate_innermost_axis(input);
        if (!innermost)
            return;
        const auto place = std::ranges::find(order, innermost->axis);
        contiguous = place - order.begin() >= std::ssize(kept);
        if (contiguous)
            std::rotate(place, place + 1, order.end());
    }

    /// The length of the runs in which a row lies, if those of its neighbours come between them, as in a channels-last
    /// group norm. Otherwise 0. It follows `follow_layout`.
    std::int64_t interleaved_run(instruction_ref input) const {
        const expr& run = input->dims()[order.back()];
        const bool has_neighbours = !kept.empty() && kept.back() != 1 && order[kept.size() - 1] + 1 == order.back();
        return contiguous && has_neighbours && run.is_constant() && run != length ? run.constant() : 0;
    }

    /// Makes each place in such a run a row of its own, a *strand*. Those lie side by side.
    void unravel(std::int64_t run) {
        std::rotate(order.begin() + std::ssize(kept), order.end() - 1, order.end());
        kept.back() = kept.back() * run;
        length = length / run;
        strands = run;
        contiguous = false;
    }

    /// [kept..., parts, 1] with the parts of all strands of a row together.
    op::term joined(const op::term& of_parts) const {
        std::vector<expr> dims = of_parts.dims();
        if (strands == 1)
            return of_parts;
        dims.end()[-3] = dims.end()[-3] / strands;
        dims.end()[-2] = dims.end()[-2] * strands;
        return of_parts.reshaped(dims);
    }

    std::vector<expr> with(std::initializer_list<expr> more) const {
        std::vector<expr> dims = kept;
        dims.insert(dims.end(), more);
        return dims;
    }

    std::vector<std::int64_t> order;
    std::vector<expr> kept;
    expr length = 1;
    std::int64_t strands = 1;
    bool contiguous = false;
};

/// True if the result goes back over its row, as in a norm, which one kernel could do in all.
bool is_spread_again(instruction_ref value, int depth = 0) {
    constexpr int deepest = 6;
    return std::ranges::any_of(value->outputs(), [&](instruction_ref user) {
        return user->is<op::multibroadcast>() || (depth < deepest && (is_elementwise(user) || is_rearrangement(user)) &&
                                                  is_spread_again(user, depth + 1));
    });
}

/// The nearest number of parts that leaves nothing to fill up, if one is near.
std::int64_t even_parts(const expr& length, std::int64_t wanted) {
    for (std::int64_t apart = 0; length.is_constant() && 2 * apart < wanted; ++apart)
        for (const std::int64_t parts : {wanted - apart, wanted + apart})
            if (parts > 1 && length % parts == 0)
                return parts;
    return wanted;
}

/// Short runs waste most of each line of the cache that a block fetches. It gives the parts of each strand, or 0.
std::int64_t unravel_short_runs(const split_reductions& chip, instruction_ref reduction, rows_of& rows) {
    constexpr std::int64_t shortest_part = 64;
    if (!rows.length.is_constant() || find_exp_sum(reduction) != nullptr ||
        reduction->input(0)->get_shape().element_count().range().high < chip.least_unravelled ||
        rows.length.constant() < 4 * shortest_part)
        return 0;
    rows.follow_layout(reduction->input(0));
    const std::int64_t run = rows.interleaved_run(reduction->input(0));
    if (run == 0 || run >= chip.shortest_run || rows.length.constant() / run < 8 * shortest_part)
        return 0;
    rows.unravel(run);
    const std::int64_t blocks = std::max<std::int64_t>(typical_value(product(rows.kept)) / chip.rows_together, 1);
    return std::clamp<std::int64_t>(8 * chip.multiprocessors / blocks, 2, rows.length.constant() / shortest_part / 4);
}

/// How many parts to cut each row into; 1 to leave it whole.
std::int64_t count_parts(const split_reductions& chip, instruction_ref reduction, rows_of& rows) {
    // Below this many elements for a block, a second launch costs more than it saves.
    constexpr std::int64_t worthwhile = 65536;
    constexpr std::int64_t least_for_block = 8192;

    const std::int64_t row_count = product(rows.kept).range().high;
    if (row_count == 0 || row_count >= chip.multiprocessors * chip.rows_together ||
        rows.length.range().high < worthwhile / std::min(row_count, chip.rows_together))
        return 1;
    rows.follow_layout(reduction->input(0));
    const std::int64_t together = rows.contiguous ? 1 : chip.rows_together;
    const std::int64_t blocks = (row_count + together - 1) / together;
    const std::int64_t sharing = rows.contiguous ? chip.cluster_blocks : 1;
    const interval range = rows.length.range();
    const bool is_norm = is_spread_again(reduction);
    const std::int64_t length = std::min(is_norm ? range.low : range.high, expr::largest_size);
    const std::int64_t for_block = length * std::min(row_count, together);
    // A few blocks for each multiprocessor end unevenly, which counts where each runs for long.
    const std::int64_t enough = chip.multiprocessors * (for_block / sharing >= 16 * worthwhile ? 4 : 1);
    const std::int64_t for_norm = rows.contiguous ? chip.enough_for_norm : chip.multiprocessors;
    if (blocks * sharing >= (is_norm ? for_norm : enough) || for_block / sharing < worthwhile)
        return 1;
    return std::min(8 * chip.multiprocessors / blocks, for_block / least_for_block);
}

double identity_of(instruction_ref reduction) {
    switch (reduction->as<op::reduce>().kind) {
    case op::reduce_kind::sum:
        return 0;
    case op::reduce_kind::prod:
        return 1;
    case op::reduce_kind::max:
        return reduction->type() == bool_type ? 0 : -infinity;
    case op::reduce_kind::min:
        return infinity;
    }
    __builtin_unreachable();
}

/// The input as [kept..., parts, length of a part], filled up with what does not change the result.
instruction_ref cut_rows(builder& b, instruction_ref reduction, const rows_of& rows, std::int64_t parts) {
    constexpr std::int64_t whole_vectors = 16;
    const std::int64_t multiple = rows.contiguous ? whole_vectors : 1;
    const expr part = ceil_div(rows.length, parts * multiple) * multiple;
    instruction_ref x = b.convert(reduction->input(0), compute_type(reduction->type()));
    x = b.reshape(b.transpose(x, rows.order), rows.with({rows.length}));
    if (part * parts != rows.length) {
        op::pad fill{.pads = std::vector<expr>(2 * x->dims().size()), .value = identity_of(reduction)};
        fill.pads.back() = part * parts - rows.length;
        x = b.add(fill, x);
    }
    return b.reshape(x, rows.with({parts, part}));
}

/// A row's squared deviations from its mean, from those of each part from its own, as in Chan's algorithm; and its sum.
std::pair<instruction_ref, instruction_ref> merged_deviations(builder& b, const op::term& pieces, const op::term& sums,
                                                              const rows_of& rows) {
    using op::term;
    const expr part = pieces.dims().back();
    const term left = term{rows.length} - op::positions(b, pieces.dims().end()[-2]).placed_at(0, 2) * part;
    const term counts = clamp(left, 0, part).to(sums.type()).broadcast(sums.dims());
    // Equal parts keep the form in which a kernel finds the pair, and takes it in one pass.
    const bool is_even = part.is_constant() && part * pieces.dims().end()[-2] == rows.length;
    const term means = is_even ? sums / static_cast<double>(part.constant()) : sums / max(counts, 1);
    const term own = is_even ? pieces - means : where(op::positions(b, part) < left, pieces - means, 0);
    const term of_parts = rows.joined((own * own).sum({-1}));
    const term total = rows.joined(sums).sum({-2});
    const term shift = rows.joined(means) - total / (rows.length * rows.strands);
    const term weights = rows.joined(counts);
    return {(of_parts + where(weights > 0, weights * shift * shift, 0)).sum({-2}).get(), total.get()};
}

void split(module& m, instruction_ref reduction, const rows_of& rows, std::int64_t parts) {
    builder b{m, reduction};
    const auto replace = [&](instruction_ref old, instruction_ref result) {
        m.replace_instruction(old, b.convert(b.reshape(result, old->dims()), old->type()));
    };
    const op::reduce_kind kind = reduction->as<op::reduce>().kind;
    instruction_ref pieces = cut_rows(b, reduction, rows, parts);
    instruction_ref of_parts = b.add(op::reduce{kind, {-1}}, pieces);

    if (instruction_ref deviations = find_squared_deviations(reduction)) {
        const auto [merged, total] = merged_deviations(b, {b, pieces}, {b, of_parts}, rows);
        replace(deviations, merged);
        replace(reduction, total);
        return;
    }
    instruction_ref exp_sum = find_exp_sum(reduction);
    if (exp_sum == nullptr || rows.length.range().low == 0) {
        replace(reduction, b.add(op::reduce{kind, {-2}}, rows.joined({b, of_parts}).get()));
        return;
    }
    const auto exp_from = [&](instruction_ref x, instruction_ref top) {
        return b.add(make_op("exp"), b.add(make_op("sub"), x, b.broadcast(top, x->dims())));
    };
    // A part that is all -inf must add 0, and not the NaN of -inf + inf.
    instruction_ref finite =
        b.add(make_op("max"), of_parts, b.scalar_like(of_parts, -format_of(of_parts->type()).largest));
    instruction_ref sums = b.add(op::reduce{op::reduce_kind::sum, {-1}}, exp_from(pieces, finite));
    instruction_ref maximum = b.add(op::reduce{kind, {-2}}, of_parts);
    instruction_ref scaled = b.add(make_op("mul"), sums, exp_from(of_parts, maximum));
    if (instruction_ref rest = find_exp_rest(reduction)) {
        const auto sum_where_below = [&](instruction_ref x, instruction_ref top, instruction_ref below,
                                         instruction_ref elsewhere, std::int64_t axis) {
            instruction_ref terms = b.elementwise("where", {b.elementwise("less", {x, top}), below, elsewhere});
            return b.add(op::reduce{op::reduce_kind::sum, {axis}}, terms);
        };
        instruction_ref rests = sum_where_below(pieces, finite, sums->input(0), b.scalar(pieces->type(), 0), -1);
        replace(rest, sum_where_below(of_parts, maximum, scaled, rests, -2));
    }
    replace(exp_sum, b.add(op::reduce{op::reduce_kind::sum, {-2}}, scaled));
    replace(reduction, maximum);
}

} // namespace

void split_reductions::apply(module& m) const {
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        if (!ins->is<op::reduce>() || ins->outputs().empty())
            continue;
        rows_of rows{ins};
        std::int64_t parts = unravel_short_runs(*this, ins, rows);
        if (parts == 0)
            parts = count_parts(*this, ins, rows);
        if (parts > 1)
            split(m, ins, rows, rows.contiguous ? parts : even_parts(rows.length, parts));
    }
}

} // namespace ingot::passes
