#include "src/ir/op_registry.hpp"
#include "src/ops/entropy.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/shape_rules.hpp"

namespace ingot::op {
namespace {

const op_registration registered{iota{}, sizes{}, entropy{}};

} // namespace

shape iota::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(0);
    const std::vector<expr> dims{length};
    require_not_negative(inputs, dims);
    return {int64_type, dims};
}

argument iota::evaluate(const shape& output, const input_values& /*inputs*/) const {
    return tabulate(output, [](std::int64_t i) { return i; });
}

shape sizes::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(0);
    return {int64_type, std::vector<expr>{values.size()}};
}

argument sizes::evaluate(const shape& output, const input_values& /*inputs*/) const {
    return tabulate(output, [&](std::int64_t i) { return values[static_cast<std::size_t>(i)].constant(); });
}

} // namespace ingot::op
