#include "fuzzer.hpp"

#include <algorithm>

namespace ingot::fuzzer {
namespace {

/// Changes a module at one instruction, or returns false where it does not apply.
using reduction = bool (*)(module&, instruction_ref);

void set_outputs(module& m, const std::vector<instruction_ref>& outputs) {
    m.remove_instruction(m.instructions().back());
    m.add_return(outputs);
}

bool return_only(module& m, instruction_ref ins) {
    if (m.get_returns() == std::vector{ins})
        return false;
    set_outputs(m, {ins});
    return true;
}

bool stop_returning(module& m, instruction_ref ins) {
    std::vector<instruction_ref> outputs = m.get_returns();
    if (std::erase(outputs, ins) == 0 || outputs.empty())
        return false;
    set_outputs(m, outputs);
    return true;
}

bool bypass(module& m, instruction_ref ins) {
    const auto alike = std::ranges::find(ins->inputs(), ins->get_shape(), &instruction::get_shape);
    if (alike == ins->inputs().end())
        return false;
    m.replace_instruction(ins, *alike);
    return true;
}

bool make_input(module& m, instruction_ref ins) {
    if (ins->inputs().empty() || std::ranges::all_of(ins->inputs(), &instruction::is_literal))
        return false;
    std::string name = "cut";
    for (const std::vector<std::string> taken = m.get_parameter_names(); std::ranges::count(taken, name) > 0;)
        name += '_';
    m.replace_instruction(ins, m.add_parameter(name, ins->get_shape()));
    return true;
}

/// Every step lowers this, so shrinking ends.
std::size_t weight(const module& m) { return 2 * m.size() - m.get_parameters().size() + m.get_returns().size(); }

} // namespace

void remove_unused(module& m) {
    m.remove_dead_code();
    for (instruction_ref ins : m.instructions()) {
        if (ins->is_parameter() && ins->outputs().empty())
            m.remove_instruction(ins);
    }
}

program shrink(program failing, const std::function<bool(const program&)>& still_fails) {
    for (bool shrunk = true; shrunk;) {
        shrunk = false;
        for (const reduction step : {return_only, stop_returning, make_input, bypass}) {
            for (std::size_t i = 0; i + 1 < failing.get_main_module()->size(); ++i) {
                program candidate = failing;
                module& m = *candidate.get_main_module();
                if (!step(m, m.instructions()[i]))
                    continue;
                remove_unused(m);
                if (weight(m) < weight(*failing.get_main_module()) && still_fails(candidate)) {
                    failing = std::move(candidate);
                    shrunk = true;
                }
            }
        }
    }
    return failing;
}

} // namespace ingot::fuzzer
