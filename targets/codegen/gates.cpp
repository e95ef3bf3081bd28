#include "targets/codegen/gates.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "targets/codegen/arithmetic.hpp"
#include "targets/kernel/math_gates.hpp"

namespace ingot::codegen {

instruction_ref gate_in(instruction_ref ins, const kernel::machine& target) {
    if (target.arch == kernel::architecture::host || ins->name() != "add" || compute_type(ins->type()) != float_type)
        return nullptr;
    for (const std::size_t side : {0, 1}) {
        instruction_ref gate = ins->input(side);
        if ((gate->name() == "erf" || gate->name() == "tanh") && is_used_once(gate) &&
            uniform_value(ins->input(1 - side)) == 1)
            return gate;
    }
    return nullptr;
}

kernel::value apply_gate(instruction_ref gate, const kernel::value& x) {
    return gate->name() == "erf" ? quick_one_plus_erf(widen(x)) : quick_one_plus_tanh(widen(x));
}

} // namespace ingot::codegen
