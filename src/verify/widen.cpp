#include "src/verify/widen.hpp"

#include <ingot/builder.hpp>

namespace ingot::verification {
namespace {

using op_choice = std::function<operation(instruction_ref)>;

bool is_narrow_float(element_type type) { return type != tuple_type && type != double_type && is_float(type); }

class module_widener {
public:
    module_widener(module& to, const op_choice& choose) : to_(to), choose_(choose) {}

    /// A submodule's parameters are widened, since its user's inputs are.
    void copy(const module& from, bool widen_parameters) {
        for (instruction_ref parameter : from.get_parameters()) {
            const shape& s = parameter->get_shape();
            const bool wide = widen_parameters && is_narrow_float(s.type());
            add(parameter, to_.add_parameter(parameter->parameter_name(), wide ? s.with_type(double_type) : s));
        }
        for (instruction_ref ins : from.instructions()) {
            if (ins->is_literal())
                add(ins, to_.add_literal(ins->get_literal()));
            else if (!ins->is_parameter() && !ins->is_return())
                add(ins, copy_instruction(ins));
        }
        to_.add_return(copies_of(from.get_returns()), from.get_output_names());
    }

private:
    void add(instruction_ref original, instruction_ref copy) {
        copies_[original] = is_narrow_float(copy->type()) ? builder(to_).convert(copy, double_type) : copy;
    }

    std::vector<instruction_ref> copies_of(std::vector<instruction_ref> values) const {
        for (instruction_ref& each : values)
            each = copies_.at(each);
        return values;
    }

    instruction_ref copy_instruction(instruction_ref ins) {
        std::vector<module_ref> modules;
        for (module_ref child : ins->module_inputs()) {
            modules.push_back(to_.create_module(child->name()));
            module_widener(*modules.back(), choose_).copy(*child, true);
        }
        std::vector<instruction_ref> inputs = copies_of(ins->inputs());
        try {
            return to_.add_instruction(choose_ ? choose_(ins) : ins->get_operator(), inputs, modules);
        } catch (const error&) {
            // The op insists on its inputs' types.
            for (std::size_t i = 0; i < inputs.size(); ++i)
                inputs[i] = builder(to_).convert(inputs[i], ins->input(i)->type());
            return to_.add_instruction(ins->get_operator(), inputs, modules);
        }
    }

    module& to_;
    const op_choice& choose_;
    std::unordered_map<instruction_ref, instruction_ref> copies_;
};

} // namespace

program widen(const program& p, const op_choice& choose) {
    program result;
    module_widener(*result.get_main_module(), choose).copy(*p.get_main_module(), false);
    return result;
}

program decomposed(const program& p) {
    program result = p;
    run_passes(result, {make_pass("open_groups"), make_pass("decompose"), make_pass("expand_block_scales")});
    return result;
}

} // namespace ingot::verification
