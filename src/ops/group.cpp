#include "src/ops/group.hpp"

#include "src/ir/op_registry.hpp"
#include "src/ops/control_flow.hpp"
#include "src/ops/primitives.hpp"

namespace ingot::op {
namespace {

const op_registration registered{group{}};

} // namespace

shape group::compute_shape(const input_shapes& inputs) {
    shape results = fused{}.compute_shape(inputs);
    if (has_control(*inputs.modules().front()))
        fail("control flow, and sizes that depend on data, cannot be in one kernel");
    return results;
}

} // namespace ingot::op
