#include "passes/quantize/quantization.hpp"
#include "src/ops/products/scaled_dot.hpp"
#include "src/ops/quantization.hpp"

#include <algorithm>

namespace ingot::passes {

void expand_block_scales::apply(module& m) const {
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        if (!ins->is<op::scaled_dot>() || std::ranges::count(kept, ins->input(0)->type()) != 0)
            continue;
        builder b{m, ins};
        const auto dequantized = [&](std::size_t operand) {
            instruction_ref codes = op::widen(b, ins->input(operand));
            instruction_ref scales = op::widen(b, ins->input(op::scaled_dot::left_scales + operand));
            return op::apply(b, op::pointwise_kind::mul, codes,
                             op::spread_blocks(b, scales, codes->dims(), ins->as<op::scaled_dot>().block_of(operand)));
        };
        instruction_ref left = dequantized(0);
        m.replace_instruction(ins, op::dot{}, left, dequantized(1));
    }
}

} // namespace ingot::passes
