#include "passes/control/copy_module.hpp"

#include "src/ir/replay.hpp"

namespace ingot {

std::vector<instruction_ref> copy_module(builder& b, const module& source, const std::vector<instruction_ref>& inputs,
                                         const std::function<expr(const expr&)>& change) {
    return replay(source, inputs, [&](instruction_ref ins, std::vector<instruction_ref> operands) {
        if (ins->is_literal())
            return b.constant(ins->get_literal());
        const operation& op = ins->get_operator();
        instruction_ref copy = b.add(change ? op.transform(change) : op, std::move(operands));
        copy->set_origin(ins->origin());
        return copy;
    });
}

} // namespace ingot
