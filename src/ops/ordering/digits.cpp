#include "src/ops/ordering/digits.hpp"

#include "src/ir/op_registry.hpp"
#include "src/ops/ordering/scatter_along.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/term.hpp"

#include <cmath>

namespace ingot::op {
namespace {

const op_registration registered{count_digits{}, sort_by_digit{}};

term digits_of(const term& items, std::int64_t shift) {
    return (items / std::exp2(static_cast<double>(shift)) % digit_values).to(int64_type);
}

} // namespace

shape digit_pass::counts_of(const input_shapes& inputs) const {
    const shape& items = input_of(inputs, 0);
    expect_rank(inputs, 0, 2);
    if (items.type() != uint32_type && items.type() != uint64_type)
        fail("the items are ", items, " but must be uint32 or uint64");
    if (shift < 0 || shift + digit_bits > 8 * static_cast<std::int64_t>(size_of(items.type())))
        fail("'shift' is ", shift, ", where no digit fits in ", items.type());
    if (tile != 1024 && tile != 2048 && tile != 4096)
        fail("'tile' is ", tile, " but must be 1024, 2048 or 4096");
    return {int64_type, {items.dims()[0], ceil_div(items.dims()[1], tile), digit_values}};
}

shape count_digits::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(1);
    return counts_of(inputs);
}

instruction_ref count_digits::decompose(builder& b, const input_refs& inputs) const {
    const shape counts = counts_of(input_shapes{{inputs[0]->get_shape()}});
    const std::vector<expr> dims = inputs[0]->dims();
    const term targets = positions(b, dims[1]) / expr{tile} * digit_values + digits_of({b, inputs[0]}, shift);
    instruction_ref zeros = b.broadcast(b.scalar(counts.type(), 0), {dims[0], counts.dims()[1] * digit_values});
    return b.reshape(
        b.add(scatter_along{1, "add"}, zeros, targets.get(), b.broadcast(b.scalar(counts.type(), 1), dims)),
        counts.dims());
}

shape sort_by_digit::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(2);
    input_of(inputs, 1, type_class::integers);
    expect_rank(inputs, 1, 3);
    const shape counts = counts_of(inputs);
    for (std::size_t d = 0; d < 3; ++d)
        inputs.require(equal(inputs[1].dims()[d], counts.dims()[d]), "the counts are ", inputs[1], " but must be ",
                       counts);
    return inputs[0];
}

instruction_ref sort_by_digit::decompose(builder& b, const input_refs& inputs) const {
    const term order = digits_of({b, inputs[0]}, shift).then(topk_indices{1, inputs[0]->dims()[1], false});
    return b.add(make_op("gather_elements", {{"axis", 1}}), inputs[0], order.get());
}

} // namespace ingot::op
