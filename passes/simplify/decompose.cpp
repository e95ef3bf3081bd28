#include "passes/passes.hpp"
#include "passes/simplify/expose_products.hpp"
#include "src/ops/quantization.hpp"

#include <ingot/builder.hpp>
#include <ingot/rewrite/subgraph.hpp>

namespace ingot::passes {
namespace {

void replace_by_parts(module& m, instruction_ref ins) {
    builder b{m, ins};
    instruction_ref result = ins->get_operator().decompose(b, ins->inputs());
    if (result->type() != ins->type() || result->dims().size() != ins->dims().size())
        fail(ins->describe(), " gives ", ins->get_shape(), ", but its decomposition ", result->get_shape());
    // Two spellings of one size would keep the users from matching, so the op's own is restored.
    m.replace_instruction(ins, b.reshape(result, ins->dims()));
}

bool decompose_once(module& m, const std::function<bool(instruction_ref)>& keeps) {
    bool changed = false;
    for (instruction_ref ins : m.instructions()) {
        if (ins->is<op::fused>()) {
            // A program that was printed after fusion can be compiled again, for any target.
            inline_body(m, ins);
            changed = true;
        } else if (ins->is<op::quant_dot>() && ins->input(0)->type() != ins->input(1)->type()) {
            // Only a CPU multiplies uint8 by int8, and its own pass makes them so again.
            builder b{m, ins};
            m.replace_instruction(ins, op::offset_dot(b, {ins->input(0)}, {ins->input(1)}));
            changed = true;
        } else if (ins->get_operator().can_decompose() && !(keeps && keeps(ins))) {
            replace_by_parts(m, ins);
            changed = true;
        }
    }
    m.remove_dead_code();
    return changed;
}

} // namespace

void expose_products::apply(module& m) {
    m.ensure_return();
    for (instruction_ref ins : m.instructions())
        if (ins->name() == "dot_product_attention" || ins->name() == "transposed_convolution")
            replace_by_parts(m, ins);
}

void decompose::apply(module& m) const {
    constexpr int deepest = 32;
    m.ensure_return();
    for (int depth = 0; decompose_once(m, keeps); ++depth)
        if (depth == deepest)
            fail("ops still decompose after ", deepest, " rounds; does a decomposition use its own op?");
}

} // namespace ingot::passes
