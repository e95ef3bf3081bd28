#include "src/ops/products/scaled_dot.hpp"

#include "src/ir/op_registry.hpp"
#include "src/ops/quantization.hpp"
#include "src/ops/shape_rules.hpp"

#include <ingot/make_op.hpp>

namespace ingot::op {
namespace {

const op_registration registered{scaled_dot{}};

} // namespace

std::vector<std::int64_t> scaled_dot::block_of(std::size_t operand) const {
    return operand == 0 ? std::vector<std::int64_t>{1, depth_block}
                        : std::vector<std::int64_t>{depth_block, column_block};
}

shape scaled_dot::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(4);
    expect_positive("column_block", {column_block}, 1);
    expect_same_type(inputs, 0, 1);
    const shape& left = input_of(inputs, 0);
    if (!is_fp8(left.type()))
        fail("the operands are ", left.type(), " but must be of an FP8 type");
    const std::size_t rank = std::max<std::size_t>(left.ndim(), 2);
    for (std::size_t i = 0; i < 4; ++i)
        expect_rank(inputs, i, rank);
    const auto expect_dims = [&](std::size_t i, const std::vector<expr>& wanted) {
        for (std::size_t d = 0; d < rank; ++d)
            inputs.require(equal(inputs[i].dims()[d], wanted[d]), "input ", i, " is ", inputs[i], " but must be ",
                           inputs[i].with_dims(wanted));
    };
    const std::vector<expr> batch = sublist(left.dims(), 0, rank - 2);
    const expr& rows = left.dims()[rank - 2];
    const expr& depth = left.dims().back();
    const expr& columns = inputs[1].dims().back();
    expect_dims(1, join(batch, std::vector{depth, columns}));
    for (const std::size_t scales : {left_scales, right_scales})
        if (compute_type(input_of(inputs, scales, type_class::floats).type()) != float_type)
            fail("the scales are ", inputs[scales], " but must have at most 32 bits");
    const expr blocks = ceil_div(depth, depth_block);
    expect_dims(left_scales, join(batch, std::vector{rows, blocks}));
    expect_dims(right_scales, join(batch, std::vector{blocks, ceil_div(columns, column_block)}));
    return {float_type, join(batch, std::vector{rows, columns})};
}

argument scaled_dot::evaluate(const shape& output, const input_values& inputs) const {
    const auto dequantized = [&](std::size_t operand) {
        return make_op("dequantizelinear", {{"block", block_of(operand)}})
            .evaluate(inputs[operand].get_shape().with_type(double_type),
                      {inputs[operand], inputs[left_scales + operand]});
    };
    return dot{}.evaluate(output, {dequantized(0), dequantized(1)});
}

} // namespace ingot::op
