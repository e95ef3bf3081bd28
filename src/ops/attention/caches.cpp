#include "src/ops/attention/caches.hpp"

#include "src/ir/op_registry.hpp"
#include "src/ops/building.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/shape_rules.hpp"

namespace ingot::op {
namespace {

const op_registration registered{write_rows{}, update_rows{}, append_rows{}, stored_rows{}};

shape with_rows_written(const input_shapes& inputs, const shape& cache, std::int64_t axis) {
    const std::size_t along = normalize_axis(axis, cache.ndim());
    if (along == 0)
        fail("axis 0 is the batch, so rows cannot lie along it");
    expect_same_type(inputs, 0, 1);
    expect_rank(inputs, 1, cache.ndim());
    expect_rank(inputs, 2, 1);
    inputs.require(equal(input_of(inputs, 2, type_class::integers).dims()[0], cache.dims()[0]), "the cache ", cache,
                   " needs one start for each batch, not ", inputs[2]);
    for (std::size_t d = 0; d < cache.ndim(); ++d)
        inputs.require((d == along ? less_equal : equal)(inputs[1].dims()[d], cache.dims()[d]), inputs[1],
                       " does not fit in the cache ", cache, " along axis ", along);
    return cache;
}

pad growth_of(const update_rows& update, std::size_t rank) {
    pad zeros{std::vector<expr>(2 * rank, 0)};
    zeros.pads[rank + normalize_axis(update.axis, rank)] = update.grown;
    return zeros;
}

} // namespace

shape write_rows::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(3);
    return with_rows_written(inputs, input_of(inputs, 0), axis);
}

shape update_rows::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(3, 4);
    require_not_negative(inputs, {grown});
    const shape& cache = input_of(inputs, 0);
    return with_rows_written(inputs, growth_of(*this, cache.ndim()).compute_shape(input_shapes{{cache}}), axis);
}

argument update_rows::evaluate(const shape& output, const input_values& inputs) const {
    const argument cache = growth_of(*this, output.ndim()).evaluate(output, {inputs[0]});
    return write_rows{axis}.evaluate(output, {cache, inputs[1], inputs[2]});
}

argument write_rows::evaluate(const shape& output, const input_values& inputs) const {
    const std::size_t along = normalize_axis(axis, output.ndim());
    region to{copy_of(region{inputs[0]}, output)};
    region from{inputs[1]};
    integer_list extents = extents_of(inputs[1].get_shape());
    const integer_list starts = inputs[2].integers();
    extents[0] = 1;
    for (std::int64_t batch = 0; batch < std::ssize(starts); ++batch) {
        const std::int64_t start = starts[static_cast<std::size_t>(batch)];
        if (start < 0 || start > output.dims()[along].constant() - extents[along])
            fail("the index ", start, " is out of range for ", extents[along], " rows in the cache ", output);
        to.start = (batch * to.strides[0]) + (start * to.strides[along]);
        from.start = batch * from.strides[0];
        copy_region(to, from, extents);
    }
    return to.tensor;
}

instruction_ref write_rows::decompose(builder& b, const input_refs& inputs) const {
    const std::vector<expr> dims = inputs[0]->dims();
    const std::size_t along = normalize_axis(axis, dims.size());
    const expr count = inputs[1]->dims()[along];
    const expr places = max(dims[along] - count, 0) + 1;

    // Looking each start up in the list of those that fit has it checked, as any index from data is.
    instruction_ref start = b.convert(inputs[2], int64_type);
    start = apply(b, pointwise_kind::where, apply(b, pointwise_kind::less, start, b.scalar_like(start, 0)),
                  size_like(b, start, places), start);
    std::vector<expr> batch_and_row(dims.size(), 1);
    batch_and_row[0] = dims[0];
    start = b.reshape(b.add(gather{0}, b.add(iota{places}), start), batch_and_row);
    batch_and_row[along] = dims[along];

    instruction_ref row = b.elementwise("sub", {positions_along(b, batch_and_row, along), start});
    instruction_ref zero = b.scalar_like(row, 0);
    instruction_ref is_old = apply(b, pointwise_kind::logical_or, apply(b, pointwise_kind::less, row, zero),
                                   apply(b, pointwise_kind::greater, row, size_like(b, row, count - 1)));
    std::vector<expr> not_empty = inputs[1]->dims();
    not_empty[along] = max(count, 1);
    instruction_ref taken = b.add(make_op("gather_elements", {{"axis", along}}), pad_to(b, inputs[1], not_empty),
                                  b.broadcast(apply(b, pointwise_kind::where, is_old, zero, row), dims));
    return apply(b, pointwise_kind::where, b.broadcast(is_old, dims), inputs[0], taken);
}

shape append_rows::compute_shape(const input_shapes& inputs) const { return concat{axis}.compute_shape(inputs); }

argument append_rows::evaluate(const shape& output, const input_values& inputs) const {
    return concat{axis}.evaluate(output, inputs);
}

bool is_cache_in_place(instruction_ref ins) { return ins->is<update_rows>() || ins->is<append_rows>(); }

std::optional<std::pair<std::size_t, expr>> capacity_of(instruction_ref ins) {
    const auto of = [&](const auto* op) -> std::optional<std::pair<std::size_t, expr>> {
        if (op == nullptr || op->capacity.empty())
            return std::nullopt;
        return std::pair{normalize_axis(op->axis, ins->dims().size()), expr::symbol(op->capacity)};
    };
    const operation& op = ins->get_operator();
    return ins->is<update_rows>() ? of(op.get_if<update_rows>()) : of(op.get_if<append_rows>());
}

} // namespace ingot::op
