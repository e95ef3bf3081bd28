#include "targets/gpu/passes/sorted_scatter.hpp"

#include "src/ops/building.hpp"
#include "src/ops/ordering/scatter_along.hpp"

namespace ingot::passes {

instruction_ref scatter_by_sorting(builder& b, instruction_ref scatter) {
    using namespace op;
    const auto& how = scatter->as<scatter_along>();
    instruction_ref data = scatter->input(0);
    instruction_ref targets = scatter->input(1);
    instruction_ref updates = scatter->input(2);
    const std::size_t along = normalize_axis(how.axis, data->dims().size());
    const auto axis = static_cast<std::int64_t>(along);
    const expr length = data->dims()[along];
    const auto pick = [&](instruction_ref from, instruction_ref at, const std::vector<expr>& dims) {
        return b.add(make_op("gather_elements", {{"axis", axis}}), from, b.broadcast(at, dims));
    };
    const auto with_length = [&](const expr& count) {
        std::vector<expr> dims = targets->dims();
        dims[along] = count;
        return dims;
    };
    instruction_ref order = b.add(topk_indices{axis, targets->dims()[along], false}, targets);
    instruction_ref starts = b.add(search_sorted{axis}, pick(targets, order, order->dims()),
                                   positions_along(b, with_length(length + 1), along));
    if (!how.replaces())
        return b.add(reduce_segments{axis, how.reduction}, data, pick(updates, order, updates->dims()), starts);

    std::vector<expr> one_before(2 * data->dims().size());
    one_before[along] = 1;
    instruction_ref ends = b.reshape(b.slice(starts, axis, 1, length + 1), with_length(length));
    instruction_ref last = pick(b.add(pad{one_before}, order), ends, ends->dims());
    instruction_ref is_hit = apply(b, pointwise_kind::less, crop_to(b, starts, ends->dims()), ends);
    instruction_ref source =
        apply(b, pointwise_kind::where, is_hit, apply(b, pointwise_kind::add, last, size_like(b, last, length)),
              positions_along(b, ends->dims(), along));
    return pick(b.add(concat{axis}, data, updates), source, data->dims());
}

} // namespace ingot::passes
