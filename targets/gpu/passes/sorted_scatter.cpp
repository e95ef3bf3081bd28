#include "targets/gpu/passes/sorted_scatter.hpp"

#include "src/ops/ordering/scatter_along.hpp"
#include "src/ops/term.hpp"

namespace ingot::passes {

instruction_ref scatter_by_sorting(builder& b, instruction_ref scatter) {
    const auto& how = scatter->as<op::scatter_along>();
    instruction_ref data = scatter->input(0);
    instruction_ref updates = scatter->input(2);
    const std::size_t axis = normalize_axis(how.axis, data->dims().size());
    const expr length = data->dims()[axis];
    // The limits tell the sort how few bits there are.
    instruction_ref targets = clamp(op::term{b, scatter->input(1)}, -1, length).get();
    const auto pick = [&](instruction_ref from, instruction_ref at) {
        return b.add(make_op("gather_elements", {{"axis", how.axis}}), from, b.broadcast(at, from->dims()));
    };
    std::vector<expr> edges = targets->dims();
    edges[axis] = length + 1;
    instruction_ref order = b.add(op::topk_indices{how.axis, targets->dims()[axis], false}, targets);
    instruction_ref starts =
        b.add(op::search_sorted{how.axis}, pick(targets, order), op::positions_along(b, edges, axis));
    return b.add(op::reduce_segments{how.axis, how.reduction}, data, pick(updates, order), starts);
}

} // namespace ingot::passes
