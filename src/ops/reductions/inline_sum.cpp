#include "src/ops/reductions/inline_sum.hpp"

#include "src/ir/op_registry.hpp"
#include "src/ops/primitives.hpp"

namespace ingot::op {

shape inline_sum::compute_shape(const input_shapes& inputs) const {
    shape result = reduce{}.compute_shape(inputs);
    const shape& row = inputs[0];
    if (row.type() != float_type || row.ndim() == 0 || row.element_count() != row.dims().back())
        fail("its input must be one row of float, not ", row);
    return result;
}

argument inline_sum::evaluate(const shape& output, const input_values& inputs) const {
    return reduce{}.evaluate(output, inputs);
}

namespace {

const op_registration registered{inline_sum{}};

} // namespace
} // namespace ingot::op
