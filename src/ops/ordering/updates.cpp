#include "src/ops/ordering/updates.hpp"

#include "src/ir/op_registry.hpp"
#include "src/ops/ordering/ordering.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/term.hpp"

namespace ingot::op {
namespace {

const op_registration registered{slice_scatter{}, scatter_in_place{}};

} // namespace

shape slice_scatter::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(2);
    const shape& whole = input_of(inputs, 0);
    expect_same_type(inputs, 0, 1);
    expect_rank(inputs, 1, whole.ndim());
    expect_positive("step", {step}, 1);
    const std::size_t along = normalize_axis(axis, whole.ndim());
    for (std::size_t d = 0; d < whole.ndim(); ++d) {
        const expr& given = inputs[1].dims()[d];
        const expr& length = whole.dims()[d];
        const expr fits = both(less_equal(0, start), less_equal(start + max((given - 1) * step + 1, 0), length));
        inputs.require(d == along ? fits : equal(given, length), inputs[1], " does not fit in ", whole, " from ", start,
                       " on along axis ", along);
    }
    return whole;
}

instruction_ref slice_scatter::decompose(builder& b, const input_refs& inputs) const {
    const std::vector<expr> dims = inputs[0]->dims();
    const std::size_t along = normalize_axis(axis, dims.size());
    const expr count = inputs[1]->dims()[along];
    std::vector<expr> of_part = dims;
    of_part[along] = count;
    instruction_ref part = b.reshape(inputs[1], of_part);
    if (step == 1 || count == 0)
        return b.add(concat{axis}, b.slice(inputs[0], axis, 0, start), part,
                     b.slice(inputs[0], axis, start + count, dims[along]));
    of_part[along] = max(count, 1);
    const term offset = positions(b, dims[along]) - start;
    const term row = clamp(offset / expr{step}, 0, of_part[along] - 1);
    const term is_written = term::call("logical_and", {equal(row * expr{step}, offset), row < count});
    const term spread = term{b, pad_to(b, part, of_part)}.gather(along, row);
    return where(is_written.placed_at(along, dims.size()), spread, term{b, inputs[0]}).get();
}

shape scatter_in_place::compute_shape(const input_shapes& inputs) const {
    const std::size_t needed = sorted ? order + 1 : order;
    inputs.expect_count(needed, std::max(needed, inputs.size()));
    expect_same_type(inputs, data, updates);
    expect_rank(inputs, updates, strides.size() + 1);
    expect_positive("unit", {unit}, 1);
    require_not_negative(inputs, strides);
    if (reduction != "none")
        static_cast<void>(reduce_segments{0, reduction}.kind());
    const shape list{int64_type, std::vector{inputs[updates].dims()[0]}};
    if (inputs[targets] != list || (sorted && inputs[order] != list))
        fail("the targets and their order must be ", list);
    return input_of(inputs, data);
}

expr scatter_in_place::last_target(const shape& data, const shape& updates) const {
    expr room = data.element_count() - 1;
    for (std::size_t d = 0; d < strides.size(); ++d)
        room = room - (updates.dims()[d + 1] - 1) * strides[d];
    return room / unit;
}

instruction_ref scatter_in_place::decompose(builder& b, const input_refs& inputs) const {
    const std::vector<expr> dims = inputs[updates]->dims();
    const expr count = inputs[data]->get_shape().element_count();
    const term target = term{b, inputs[targets]}.placed_at(0, dims.size());
    const expr last = last_target(inputs[data]->get_shape(), inputs[updates]->get_shape());
    term offset = where((target < 0) | (target > last), count, target * expr{unit});
    for (std::size_t d = 1; d < dims.size(); ++d)
        offset = offset + positions(b, dims[d]).placed_at(d, dims.size()) * strides[d - 1];
    const auto flat = [&](instruction_ref x) { return b.reshape(x, {x->get_shape().element_count()}); };
    return b.reshape(b.add(make_op("scatter_elements", {{"reduction", reduction}}), flat(inputs[data]),
                           flat(offset.get()), flat(inputs[updates])),
                     inputs[data]->dims());
}

} // namespace ingot::op
