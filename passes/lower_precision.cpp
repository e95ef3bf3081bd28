#include "passes/passes.hpp"

#include <ingot/builder.hpp>

namespace ingot::passes {

void lower_precision::apply(module& m) const {
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        if ((ins->name() != "dot" && ins->name() != "convolution") || ins->type() != float_type)
            continue;
        builder b{m, ins};
        std::vector<instruction_ref> inputs = ins->inputs();
        for (instruction_ref& input : inputs)
            input = b.convert(input, type);
        m.replace_instruction(ins, b.convert(b.add(ins->get_operator(), inputs), float_type));
    }
}

} // namespace ingot::passes
