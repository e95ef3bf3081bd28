#pragma once

#include "src/ops/building.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/shape_rules.hpp"

namespace ingot::op {

/// A function of one float. `Op` has it twice: as `compute` on a double, and as `build` on a value of at least 32 bits.
template <class Op>
struct float_function : Op {
    static value attributes() { return {{"pointwise", true}}; }
    shape compute_shape(const input_shapes& inputs) const { return only_input(inputs, type_class::floats); }

    argument evaluate(const shape& output, const input_values& inputs) const {
        const elements<double> x{inputs[0]};
        return tabulate(output, [&](std::int64_t i) { return Op::compute(x[i]); });
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        return b.convert(Op::build(b, widen(b, inputs[0])), inputs[0]->type());
    }
};

} // namespace ingot::op
