#include "targets/gpu/passes/split_rows.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "src/ops/building.hpp"
#include "src/ops/ordering/scatter_along.hpp"
#include "src/ops/selection/choices.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/term.hpp"
#include "targets/gpu/passes/atomic_scatter.hpp"
#include "targets/gpu/passes/compaction.hpp"
#include "targets/gpu/passes/fixed_point_scatter.hpp"
#include "targets/gpu/passes/radix_passes.hpp"
#include "targets/gpu/passes/sorted_scatter.hpp"
#include "targets/gpu/passes/top_selection.hpp"

#include <ranges>

namespace ingot::passes {
namespace {

/// A block scans a part of this length in two steps, and a row of a few parts faster than three launches do.
constexpr std::int64_t scan_part = 4096;
constexpr std::int64_t fewest_scan_parts = 4;

instruction_ref scan_by_parts(builder& b, instruction_ref ins, std::int64_t multiprocessors) {
    op::scan how = ins->as<op::scan>();
    const std::vector<expr>& dims = ins->dims();
    const std::size_t axis = normalize_axis(how.axis, dims.size());
    const expr outer = product(op::sublist(dims, 0, axis));
    const expr inner = product(op::sublist(dims, axis + 1));
    // A symbolic length may be long. Where it has one part, the first two kernels have nothing to do.
    if (how.kind != op::scan_kind::sum || dims[axis].range().high < fewest_scan_parts * scan_part ||
        typical_value(outer * inner) >= multiprocessors)
        return ins;
    const expr parts = ceil_div(dims[axis], scan_part);
    instruction_ref rows = b.reshape(op::widen(b, ins->input(0)), {outer, dims[axis], inner});
    rows = b.reshape(op::pad_to(b, rows, {outer, parts * scan_part, inner}), {outer, parts, scan_part, inner});
    const expr summed = parts * less(1, parts);
    instruction_ref totals =
        b.add(op::reduce{op::reduce_kind::sum, {2}}, op::crop_to(b, rows, {outer, summed, scan_part, inner}));
    instruction_ref before =
        op::pad_to(b, b.add(op::scan{how.kind, 1, true, how.reverse}, totals), {outer, parts, 1, inner});
    how.axis = 2;
    instruction_ref all =
        b.reshape(b.elementwise("add", {b.add(how, rows), before}), {outer, parts * scan_part, inner});
    return b.convert(b.reshape(op::crop_to(b, all, {outer, dims[axis], inner}), dims), ins->type());
}

/// Each result searches the running count of true elements for its own number.
instruction_ref positions_by_search(builder& b, instruction_ref ins) {
    instruction_ref so_far = b.add(op::scan{}, b.convert(ins->input(0), int64_type));
    return b.add(op::search_sorted{0}, so_far, (op::positions(b, ins->dims()[0]) + 1).get());
}

/// True if it changed any, since the shorter ones may gain in their turn.
bool select_tops(module& m) {
    bool changed = false;
    for (instruction_ref ins : m.instructions()) {
        builder b{m, ins};
        if (instruction_ref selected = ins->is<op::topk_indices>() ? select_by_groups(b, ins) : nullptr) {
            m.replace_instruction(ins, selected);
            changed = true;
        }
    }
    return changed;
}

} // namespace

void split_rows::apply(module& m) const {
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        builder b{m, ins};
        if (ins->is<op::scatter_along>() && !scatters_within_blocks(ins)) {
            instruction_ref by_atomics = scatter_by_atomics(b, ins);
            if (by_atomics == nullptr)
                by_atomics = scatter_in_fixed_point(b, ins);
            m.replace_instruction(
                ins, b.reshape(by_atomics != nullptr ? by_atomics : scatter_by_sorting(b, ins), ins->dims()));
        } else if (ins->is<op::true_positions>()) {
            const bool is_short = ins->input(0)->dims()[0].range().high < fewest_scan_parts * scan_part;
            m.replace_instruction(ins, is_short ? positions_by_search(b, ins) : positions_by_compaction(b, ins));
        }
    }
    while (select_tops(m))
        m.remove_dead_code();
    // Backwards, so that a sort of positions still finds the sort that gave them.
    const std::vector<instruction_ref> all = m.instructions();
    for (instruction_ref ins : std::views::reverse(all)) {
        if (!ins->is<op::topk_indices>() && !ins->is<op::scan>())
            continue;
        builder b{m, ins};
        instruction_ref split = ins->is<op::scan>() ? scan_by_parts(b, ins, multiprocessors) : sort_in_steps(b, ins);
        if (split != ins)
            m.replace_instruction(ins, split);
    }
}

} // namespace ingot::passes
