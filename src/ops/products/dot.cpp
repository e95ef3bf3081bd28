#include "src/ir/op_registry.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/quantization.hpp"
#include "src/ops/shape_rules.hpp"

#include <ingot/interrupt.hpp>

namespace ingot::op {
namespace {

const op_registration registered{dot{}, quant_dot{}};

/// Multiplies a few rows of the left matrix by the whole right one, which is thus read once for all of them.
template <class T>
std::vector<T> multiply_rows(const std::vector<T>& left, const std::vector<T>& right, std::size_t rows,
                             std::size_t columns) {
    const std::size_t depth = left.size() / rows;
    std::vector<T> sums(rows * columns);
    for (std::size_t k = 0; k < depth; ++k) {
        check_interrupt();
        for (std::size_t i = 0; i < rows; ++i) {
            const T factor = left[i * depth + k];
            for (std::size_t j = 0; j < columns; ++j)
                sums[i * columns + j] += factor * right[k * columns + j];
        }
    }
    return sums;
}

template <class T>
argument multiply(const shape& output, const input_values& inputs) {
    constexpr std::int64_t rows_at_once = 8;
    const axis_split matrices{output, output.ndim() - 2};
    const std::int64_t rows = matrices.length;
    const std::int64_t columns = matrices.inner;
    const std::int64_t depth = inputs[0].get_shape().dims().back().constant();

    argument result{output};
    for (std::int64_t batch = 0; batch < matrices.outer; ++batch) {
        const std::vector<T> right = elements<T>{inputs[1]}.read(batch * depth * columns, depth * columns);
        for (std::int64_t row = 0; row < rows; row += rows_at_once) {
            const std::int64_t first = batch * rows + row;
            const std::int64_t count = std::min(rows_at_once, rows - row);
            const std::vector<T> left = elements<T>{inputs[0]}.read(first * depth, count * depth);
            elements<T>{result}.write(first * columns, multiply_rows(left, right, static_cast<std::size_t>(count),
                                                                     static_cast<std::size_t>(columns)));
        }
    }
    return result;
}

/// In the type of the left operand.
shape product_shape(const input_shapes& inputs) {
    const shape& left = input_of(inputs, 0, type_class::numbers);
    const shape& right = inputs[1];
    const std::size_t rank = left.ndim();
    if (rank < 2 || right.ndim() != rank)
        fail(left, " and ", right, " must have the same number of dimensions, at least 2");
    for (std::size_t d = 0; d + 2 < rank; ++d)
        inputs.require(equal(left.dims()[d], right.dims()[d]), left, " and ", right,
                       " must have the same batch dimensions");
    inputs.require(equal(left.dims()[rank - 1], right.dims()[rank - 2]), "the columns of ", left,
                   " must be as many as the rows of ", right);
    return left.with_dims(join(sublist(left.dims(), 0, rank - 1), sublist(right.dims(), rank - 1)));
}

} // namespace

shape dot::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(2);
    input_of(inputs, 0, type_class::numbers);
    expect_same_type(inputs, 0, 1);
    return product_shape(inputs);
}

argument dot::evaluate(const shape& output, const input_values& inputs) const {
    return is_float(output.type()) ? multiply<double>(output, inputs) : multiply<std::uint64_t>(output, inputs);
}

bool is_fp8(element_type type) { return is_float(type) && size_of(type) == 1 && !is_storage_only(type); }

element_type quantized_sum_type(element_type operand) {
    if (operand != int8_type && operand != uint8_type && !is_fp8(operand))
        fail("the operands are ", operand, " but must be int8, uint8 or of an FP8 type");
    return is_float(operand) ? float_type : int32_type;
}

shape quant_dot::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(2);
    const bool is_mixed = inputs[0].type() == uint8_type && inputs[1].type() == int8_type;
    const shape result = is_mixed ? product_shape(inputs) : dot{}.compute_shape(inputs);
    return result.with_type(quantized_sum_type(result.type()));
}

argument quant_dot::evaluate(const shape& output, const input_values& inputs) const {
    return dot{}.evaluate(output, inputs);
}

} // namespace ingot::op
