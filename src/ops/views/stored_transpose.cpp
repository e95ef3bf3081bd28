#include "src/ops/views/stored_transpose.hpp"

#include "src/ir/op_registry.hpp"
#include "src/ops/primitives.hpp"

namespace ingot::op {

shape stored_transpose::compute_shape(const input_shapes& inputs) const {
    return transpose{permutation}.compute_shape(inputs);
}

argument stored_transpose::evaluate(const shape& output, const input_values& inputs) const {
    return transpose{permutation}.evaluate(output, inputs);
}

index_map stored_transpose::source_of(const index_query& query) const {
    return transpose{permutation}.source_of(query);
}

namespace {

const op_registration registered{stored_transpose{}, staged_transpose{}};

} // namespace
} // namespace ingot::op
