#include "passes/quantize/quantization.hpp"
#include "src/ops/quantization.hpp"

namespace ingot::passes {

void pack_codes::apply(module& m) {
    constexpr std::size_t fewest_elements = 256;
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        if (!ins->is_literal() || bit_width_of(ins->type()) > 4 || ins->get_shape().elements() < fewest_elements)
            continue;
        builder b{m, ins};
        instruction_ref bytes = b.constant(literal{op::packed(ins->get_literal().get_argument())});
        m.replace_instruction(ins, op::crop_to(b, op::unpack{ins->type()}.decompose(b, {bytes}), ins->dims()));
        m.remove_instruction(ins);
    }
}

} // namespace ingot::passes
